/* An attempt's header, which must agree with that of the shuffle's other maps. It is in .header or,
 * with header=inline, at the start of each file. */
#pragma once

#include "fs/engine/commit/layout.h"
#include "fs/engine/model/shuffle.h"

struct header {
    int64_t setting;      /* This was the shuffle's `header` when the commit began. */
    bool has_other_users; /* Other users can read the attempt's status, and so its refusals. */
    /* The rest is all zeros if the attempt has no header. */
    const struct file *file; /* This is the first that had it. */
    struct buffer text;
    struct buffer stored; /* This is the text, encrypted if the store is. */
    int64_t digest;       /* This leaves out the line end, which may differ between maps of text. */
    uint64_t exact_hash;  /* This covers all the bytes, and is 0 if the blocks are plain text. */
};

/* The caller has set the first two fields. Inline headers are taken out of the layout's blocks. */
int header_gather(struct header *header, struct layout *layout, const struct shuffle *shuffle);
/* The shuffle has a header, and its state is readable. */
int header_check(const struct header *header, const struct layout *layout, struct shuffle *shuffle);
enum newline header_newline(const struct header *header);
void header_free(struct header *header);
