#include "fs/shuffle/names.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/limits.h"

static const struct compressor {
    const char *suffix, *magic;
    size_t magic_size;
} compressors[] = {
    {".gz", "\x1f\x8b", 2},        {".zst", "\x28\xb5\x2f\xfd", 4}, {".bz2", "BZh", 3},
    {".xz", "\xfd\x37zXZ\x00", 6}, {".lz4", "\x04\x22\x4d\x18", 4},
};

bool name_is_map(const char *name, uint64_t *map)
{
    return (name[0] != '0' || !name[1]) && text_to_number(name, MAP_MAX, map);
}

bool name_is_attempt(const char *name, uint64_t *map, const char **tag)
{
    if (!text_take_number(&name, MAP_MAX, map))
        return false;
    *tag = *name == '.' ? name + 1 : NULL;
    return !*name || *tag;
}

bool name_is_extension(const char *extension)
{
    const char *at = extension;
    while (*at == '.') {
        const char *part = ++at;
        while (isalnum((unsigned char)*at) || *at == '_' || *at == '-' || *at == '+')
            at++;
        if (at == part || (at - part == 3 && !strncasecmp(part, "tmp", 3)))
            return false;
    }
    return !*at && at - extension <= EXTENSION_LENGTH_MAX;
}

bool name_is_partition(const char *name, uint64_t *partition, const char **extension)
{
    *extension = name;
    if (!text_take_number(extension, UINT64_MAX, partition)) {
        *partition = UINT64_MAX;
        *extension += strspn(name, "0123456789");
    }
    return *extension != name && name_is_extension(*extension);
}

static bool ends_with(const char *text, size_t length, const char *suffix)
{
    size_t size = strlen(suffix);
    return length >= size && !strncasecmp(text + length - size, suffix, size);
}

static const struct compressor *compressor_of(const char *extension)
{
    for (size_t i = 0; i < COUNT_OF(compressors); i++)
        if (ends_with(extension, strlen(extension), compressors[i].suffix))
            return &compressors[i];
    return NULL;
}

bool format_is_text(const char *extension)
{
    static const char *const text_suffixes[] = {".txt", ".csv", ".tsv", ".jsonl", ".ndjson"};
    const struct compressor *compressor = compressor_of(extension);
    size_t length = strlen(extension) - (compressor ? strlen(compressor->suffix) : 0);
    for (size_t i = 0; i < COUNT_OF(text_suffixes); i++)
        if (ends_with(extension, length, text_suffixes[i]))
            return true;
    return false;
}

enum format format_of(const char *extension)
{
    const struct compressor *compressor = compressor_of(extension);
    size_t length = strlen(extension) - (compressor ? strlen(compressor->suffix) : 0);
    if (!length || ends_with(extension, length, ".bin"))
        return compressor ? FORMAT_COMPRESSED : FORMAT_BYTES;
    if (format_is_text(extension))
        return compressor ? FORMAT_COMPRESSED : FORMAT_LINES;
    return FORMAT_UNJOINABLE;
}

int format_check_header(const char *extension, const void *start, size_t size)
{
    const struct compressor *compressor = compressor_of(extension);
    if (compressor && (size < compressor->magic_size ||
                       memcmp(start, compressor->magic, compressor->magic_size) != 0))
        return refuse(EINVAL,
                      ".header is not compressed as the %s blocks are; remove the maps, and "
                      "compress it alike",
                      extension);
    return 0;
}
