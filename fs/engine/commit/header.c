#include "fs/engine/commit/header.h"

#include <xxhash.h>

#include "fs/engine/core/store.h"
#include "fs/engine/model/extension.h"

static const struct keys *keys_of(const struct shuffle *shuffle)
{
    return &shuffle->folder.object.store->datafiles.keys;
}

int header_gather(struct header *header, struct layout *layout, const struct shuffle *shuffle)
{
    struct file *file = draft_file(layout->draft, ".header");
    if (!file || !file->size)
        return 0;
    int error = control_file_check_size(file, HEADER_SIZE_MAX);
    if (error)
        return error;
    char *bytes = buffer_extend(&header->stored, file->size);
    ssize_t size = bytes ? file_read_locked(file, 0, file->size, bytes) : out_of_memory();
    if (size < 0)
        return size;
    header->file = file;
    if (layout->blocks && format_of(layout->extension) != FORMAT_LINES)
        header->exact_hash = XXH3_64bits(bytes, size);
    while (size && (bytes[size - 1] == '\n' || bytes[size - 1] == '\r'))
        size--;
    error = keys_conceal(keys_of(shuffle), XXH3_64bits(bytes, size), &header->digest);
    return error ? error : keys_encrypt(keys_of(shuffle), shuffle->folder.row, &header->stored);
}

int header_check(const struct header *header, const struct shuffle *shuffle)
{
    const struct map_format *format = &shuffle->format;
    AUTO_BUFFER known = {0};
    int error = buffer_append(&known, format->header.data, format->header.size);
    if (error || (error = keys_decrypt(keys_of(shuffle), shuffle->folder.row, &known)))
        return error;
    if (header->digest == format->header_digest &&
        (!header->exact_hash || header->exact_hash == XXH3_64bits(known.data, known.size)))
        return 0;
    return refuse(EINVAL, ".header differs from the other maps'; write the same bytes (gzip needs "
                          "-n for that)");
}
