/* Where each byte of a file that is being written lies in its attempt's log. A byte in no extent
 * is in a hole. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fs/base/containers.h"

struct extent {
    uint64_t offset, size; /* in the file */
    uint64_t at;           /* in the log */
    uint32_t crc32;        /* of its bytes, which saves reading them again at the commit */
    bool has_crc32;
    RB_ENTRY(extent) by_offset;
};

struct extents {
    RB_HEAD(extent_tree, extent) tree;
    size_t count;
};

/* Lays a copy of `extent` over what was there. */
int extents_put(struct extents *extents, const struct extent *extent);
void extents_truncate(struct extents *extents, uint64_t size);
/* The first that ends after `offset`, or NULL. */
struct extent *extents_from(struct extents *extents, uint64_t offset);
struct extent *extents_next(struct extent *extent);
