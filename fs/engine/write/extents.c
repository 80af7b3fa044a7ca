#include "fs/engine/write/extents.h"

#include <stdlib.h>

#include "fs/base/error.h"
#include "fs/datafile/format.h"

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

/* Gives the first extent that ends after `offset`, or NULL. */
static struct extent *extents_from(struct extents *extents, uint64_t offset)
{
    return RB_NFIND(extent_tree, &extents->tree, (&(struct extent){.offset = offset, .size = 1}));
}

static struct extent *extents_next(struct extent *extent)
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
static void clear_range(struct extents *extents, uint64_t from, uint64_t to)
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

static int insert_copy(struct extents *extents, const struct extent *extent)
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
        int error = insert_copy(extents, &rest);
        return error ? error : insert_copy(extents, extent);
    }
    if (around)
        clear_range(extents, extent->offset, end_of(extent));
    struct extent *before = extent->offset ? extents_from(extents, extent->offset - 1) : NULL;
    if (!before || end_of(before) != extent->offset || before->at + before->size != extent->at)
        return insert_copy(extents, extent);
    before->size += extent->size;
    before->has_sums &= extent->has_sums;
    content_sums_join(&before->sums, extent->sums, extent->size);
    return 0;
}

void extents_truncate(struct extents *extents, uint64_t size)
{
    clear_range(extents, size, UINT64_MAX);
}

struct extent_walk extents_walk(struct extents *extents, uint64_t offset, uint64_t size)
{
    return (struct extent_walk){
        .current.offset = offset, .next = extents_from(extents, offset), .end = offset + size};
}

const struct extent *extent_walk_next(struct extent_walk *walk)
{
    struct extent *current = &walk->current, *next = walk->next;
    uint64_t offset = current->offset = end_of(current);
    if (offset >= walk->end)
        return NULL;
    if (!next || next->offset > offset) {
        current->size = MIN(walk->end, next ? next->offset : walk->end) - offset;
        current->at = IN_HOLE;
        current->has_sums = false;
        return current;
    }
    current->size = MIN(walk->end, end_of(next)) - offset;
    current->at = next->at + (offset - next->offset);
    current->sums = next->sums;
    current->has_sums = next->has_sums && current->size == next->size;
    walk->next = end_of(current) < walk->end ? extents_next(next) : NULL;
    return current;
}
