#include "fs/engine/commit/digest.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/engine/core/store.h"

static int sum_bytes(void *sums, const char *bytes, size_t size)
{
    content_sums_update(sums, bytes, size);
    return 0;
}

/* Only an extent that was cut or rolled back has to be read. */
static int sum_range(struct layout *layout, struct file *file, uint64_t offset, uint64_t size,
                     struct content_sums *sums)
{
    int error = 0;
    struct extent_walk walk = extents_walk(&file->extents, offset, size);
    for (const struct extent *extent; !error && (extent = extent_walk_next(&walk));) {
        if (extent->at == IN_HOLE) {
            sums->crc64 = crc64_add_zeros(sums->crc64, extent->size);
            sums->crc32 = checksum_add_zeros(CHECKSUM_CRC32, sums->crc32, extent->size);
        } else if (extent->has_sums) {
            content_sums_join(sums, extent->sums, extent->size);
        } else {
            error = extent_scan(extent, &layout->cursor, sum_bytes, sums);
        }
    }
    return error;
}

/* Sums the blocks in order. Strips that follow each other in a file are summed as one. */
static int sum_blocks(struct layout *layout, struct content_sums *sums)
{
    const struct strip *strips = layout->strips.items;
    int error = 0;
    for (size_t first = 0, next; first < layout->strips.count && !error; first = next) {
        uint64_t size = strips[first].size;
        for (next = first + 1;
             next < layout->strips.count && strips[next].file == strips[first].file &&
             strips[next].offset == strips[first].offset + size;
             next++)
            size += strips[next].size;
        error =
            sum_range(layout, strip_file(layout, &strips[first]), strips[first].offset, size, sums);
    }
    return error;
}

static int sum_files(struct layout *layout, struct content_sums *sums)
{
    int error = 0;
    VECTOR_FOREACH(file, &layout->files)
        if (!error)
            error = sum_range(layout, *file, 0, (*file)->size, sums);
    return error;
}

static uint64_t mix(uint64_t hash, uint64_t first, uint64_t second)
{
    uint64_t values[] = {hash, first, second};
    return XXH3_64bits(values, sizeof values);
}

static uint64_t hash_shape(const struct layout *layout)
{
    uint64_t hash = layout->bytes ? XXH3_64bits(layout->extension, strlen(layout->extension)) : 0;
    FOREACH_BLOCK(block, layout) {
        uint64_t size = 0;
        for (const struct strip *strip = block.first; strip < block.end; strip++) {
            size += strip->size;
            if (layout->is_scattered)
                hash = mix(hash, strip->offset, strip->size);
        }
        if (size)
            hash = mix(hash, block.first->partition, size);
    }
    return hash;
}

int digests_compute(struct digests *digests, struct layout *layout, const struct header *header)
{
    const struct keys *keys = &layout->draft->object.store->datafiles.keys;
    struct content_sums sums = {0};
    int error = layout->is_scattered ? sum_files(layout, &sums) : sum_blocks(layout, &sums);
    uint64_t hash = mix(hash_shape(layout), sums.crc32, header->digest ^ header->exact_hash);
    if (error || (error = keys_conceal(keys, hash, &digests->format_1)))
        return error;
    /* The CRC-32 alone is the same for all data that ends in its own CRC-32, as gzip's does. */
    return keys_conceal(keys, mix(hash, sums.crc64, 0), &digests->current);
}
