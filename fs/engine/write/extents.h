/* Extents say where each byte of a file that is being written lies in its draft's data file. A byte
 * that is in no extent is in a hole. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fs/base/containers.h"

/* These are what a map's digest is made from. Both are 0 for no bytes. */
struct content_sums {
    uint64_t crc64;
    uint32_t crc32;
};

void content_sums_update(struct content_sums *sums, const void *bytes, size_t size);
/* Continues `sums` over `size` bytes whose own sums are `next`. */
void content_sums_join(struct content_sums *sums, struct content_sums next, uint64_t size);

struct extent {
    uint64_t offset, size;    /* These are in the file. */
    uint64_t at;              /* This is in the data file, or IN_HOLE during a walk. */
    struct content_sums sums; /* They save reading the bytes again at the commit. */
    bool has_sums;
    RB_ENTRY(extent) by_offset;
};

struct extents {
    RB_HEAD(extent_tree, extent) tree;
    size_t count;
};

/* Lays a copy of `extent` over what was there. */
int extents_put(struct extents *extents, const struct extent *extent);
void extents_truncate(struct extents *extents, uint64_t size);

/* A walk goes through a range of a file, giving each extent and hole, cut to the range. */
struct extent_walk {
    struct extent current;
    struct extent *next;
    uint64_t end;
};

struct extent_walk extents_walk(struct extents *extents, uint64_t offset, uint64_t size);
/* Gives NULL at the end. The result lasts until the next call. */
const struct extent *extent_walk_next(struct extent_walk *walk);
