#include "fs/shuffle/extents.h"

#include <stdlib.h>

#include "fs/base/error.h"
#include "fs/datafile/checksum.h"

void content_sums_update(struct content_sums *sums, const void *bytes, size_t size)
{
    sums->crc64 = crc64_update(sums->crc64, bytes, size);
    sums->crc32 = checksum_update(CHECKSUM_CRC32, sums->crc32, bytes, size);
}

void content_sums_join(struct content_sums *sums, struct content_sums next, uint64_t size)
{
    sums->crc64 = crc64_join(sums->crc64, next.crc64, size);
    sums->crc32 = checksum_join_crc32(sums->crc32, next.crc32, size);
}

/* Extents never overlap, so their ends are in order too. */
static uint64_t end_of(const struct extent *extent)
{
    return extent->offset + extent->size;
}

static int compare_ends(const struct extent *left, const struct extent *right)
{
    return COMPARE(end_of(left), end_of(right));
}

RB_GENERATE_PRIVATE(extent_tree, extent, by_offset, compare_ends)

struct extent *extents_from(struct extents *extents, uint64_t offset)
{
    return RB_NFIND(extent_tree, &extents->tree, (&(struct extent){.offset = offset, .size = 1}));
}

struct extent *extents_next(struct extent *extent)
{
    return RB_NEXT(extent_tree, NULL, extent);
}

static void keep_before(struct extent *extent, uint64_t offset)
{
    extent->size = offset - extent->offset;
    extent->has_sums = false;
}

static void keep_from(struct extent *extent, uint64_t offset)
{
    extent->at += offset - extent->offset;
    extent->size -= offset - extent->offset;
    extent->offset = offset;
    extent->has_sums = false;
}

/* No extent may reach past both ends of the range. */
static void clear(struct extents *extents, uint64_t from, uint64_t to)
{
    struct extent *extent = extents_from(extents, from);
    while (extent && extent->offset < to) {
        struct extent *next = extents_next(extent);
        if (extent->offset < from) {
            keep_before(extent, from);
        } else if (end_of(extent) > to) {
            keep_from(extent, to);
        } else {
            RB_REMOVE(extent_tree, &extents->tree, extent);
            extents->count--;
            free(extent);
        }
        extent = next;
    }
}

static int insert(struct extents *extents, const struct extent *extent)
{
    struct extent *copy = malloc(sizeof *copy);
    if (!copy)
        return out_of_memory();
    *copy = *extent;
    RB_INSERT(extent_tree, &extents->tree, copy);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the tree has it */
    extents->count++;
    return 0;
}

int extents_put(struct extents *extents, const struct extent *extent)
{
    struct extent *around = extents_from(extents, extent->offset);
    if (around && around->offset < extent->offset && end_of(around) > end_of(extent)) {
        struct extent rest = *around;
        keep_from(&rest, end_of(extent));
        keep_before(around, extent->offset);
        return insert(extents, &rest) ?: insert(extents, extent);
    }
    if (around)
        clear(extents, extent->offset, end_of(extent));
    struct extent *before = extent->offset ? extents_from(extents, extent->offset - 1) : NULL;
    if (!before || end_of(before) != extent->offset || before->at + before->size != extent->at)
        return insert(extents, extent);
    before->size += extent->size;
    before->has_sums &= extent->has_sums;
    content_sums_join(&before->sums, extent->sums, extent->size);
    return 0;
}

void extents_truncate(struct extents *extents, uint64_t size)
{
    clear(extents, size, UINT64_MAX);
}
