/* Where each byte of a file that is being written lies in its attempt's log. A byte in no extent
 * is in a hole. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fs/base/containers.h"

/* What the digest of a map is made from. Both are 0 for no bytes. */
struct content_sums {
    uint64_t crc64;
    uint32_t crc32;
};

struct extent {
    uint64_t offset, size;    /* in the file */
    uint64_t at;              /* in the log */
    struct content_sums sums; /* of its bytes, which saves reading them again at the commit */
    bool has_sums;
    RB_ENTRY(extent) by_offset;
};

struct extents {
    RB_HEAD(extent_tree, extent) tree;
    size_t count;
};

void content_sums_update(struct content_sums *sums, const void *bytes, size_t size);
/* Continues `sums` over `size` bytes whose own sums are `next`. */
void content_sums_join(struct content_sums *sums, struct content_sums next, uint64_t size);

/* Lays a copy of `extent` over what was there. */
int extents_put(struct extents *extents, const struct extent *extent);
void extents_truncate(struct extents *extents, uint64_t size);
/* The first that ends after `offset`, or NULL. */
struct extent *extents_from(struct extents *extents, uint64_t offset);
struct extent *extents_next(struct extent *extent);
