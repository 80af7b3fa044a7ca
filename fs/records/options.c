#include "fs/records/options.h"

#include "fs/base/cleanup.h"
#include "fs/base/input/unpack.h"

static enum record_format format_from_extension(const char *text, size_t size)
{
    static const struct {
        const char *name;
        enum record_format format;
    } extensions[] = {
        {"tsv", FORMAT_TSV},     {"tab", FORMAT_TSV},      {"csv", FORMAT_CSV},
        {"jsonl", FORMAT_JSONL}, {"ndjson", FORMAT_JSONL}, {"json", FORMAT_JSONL},
    };
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (strlen(extensions[i].name) == size && !strncasecmp(text, extensions[i].name, size))
            return extensions[i].format;
    return FORMAT_NONE;
}

enum record_format format_from_name(const char *name)
{
    return strcasecmp(name, "lines") ? format_from_extension(name, strlen(name)) : FORMAT_LINES;
}

enum record_format format_from_path(const char *path)
{
    size_t size = unpacked_path_size(path);
    const char *dot = memrchr(path, '.', size);
    return dot ? format_from_extension(dot + 1, path + size - dot - 1) : FORMAT_NONE;
}

const char *format_extension(enum record_format format)
{
    switch (format) {
    case FORMAT_TSV:
        return "tsv";
    case FORMAT_CSV:
        return "csv";
    case FORMAT_JSONL:
        return "jsonl";
    default:
        return "txt";
    }
}

bool key_name_split(struct key_name *rest, char separator, struct key_name *part)
{
    if (!rest->text)
        return false;
    const char *found = memchr(rest->text, separator, rest->size);
    *part = (struct key_name){rest->text, found ? (size_t)(found - rest->text) : rest->size};
    *rest =
        found ? (struct key_name){found + 1, rest->size - part->size - 1} : (struct key_name){0};
    return true;
}

long key_name_number(struct key_name name)
{
    long number = 0;
    for (size_t i = 0; i < name.size; i++) {
        number = number * 10 + (name.text[i] - '0');
        if (name.text[i] < '0' || name.text[i] > '9' || number > KEY_POSITION_MAX)
            return -1;
    }
    return name.size ? number : -1;
}

size_t key_names_list(const struct record_options *options, struct key_name names[KEY_FIELDS_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < options->key_count; i++) {
        struct key_name rest = key_name_of(options->keys[i]), name;
        for (; key_name_split(&rest, ',', &name); count++)
            if (count < KEY_FIELDS_MAX)
                names[count] = name;
    }
    return count;
}

static bool has_field_outside(const struct record_options *options, long position_max)
{
    struct key_name names[KEY_FIELDS_MAX];
    size_t count = key_names_list(options, names);
    for (size_t i = 0; i < count && i < KEY_FIELDS_MAX; i++)
        if (key_name_number(names[i]) < 1 || key_name_number(names[i]) > position_max)
            return true;
    return false;
}

bool key_has_name(const struct record_options *options)
{
    return has_field_outside(options, KEY_POSITION_MAX);
}

bool key_may_have_name(const struct record_options *options)
{
    return has_field_outside(options, KEY_POSITION_USUAL_MAX);
}
