/* An attempt's header, which must be the same as that of the shuffle's other maps. */
#pragma once

#include "fs/engine/commit/layout.h"
#include "fs/engine/model/shuffle.h"

/* It is all zeros if the attempt has none. */
struct header {
    const struct file *file;
    struct buffer stored; /* It is encrypted if the store is. */
    int64_t digest;       /* This leaves out the line end, which may differ between maps of text. */
    uint64_t exact_hash;  /* This covers all the bytes, and is 0 if the blocks are plain text. */
};

int header_gather(struct header *header, struct layout *layout, const struct shuffle *shuffle);
/* The shuffle has a header, and its state is readable. */
int header_check(const struct header *header, const struct shuffle *shuffle);
