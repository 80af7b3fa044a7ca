/* A put is a draft of a named block. It has one file, and no row: a restart forgets it. */
#pragma once

#include "fs/engine/model/named_blocks.h"
#include "fs/engine/write/file.h"

struct put {
    struct draft draft;
};

static inline struct named_blocks *blocks_of_put(const struct put *put)
{
    return (struct named_blocks *)put->draft.object.parent;
}

int put_abort(struct put *put);
/* Its lock is held for these two. The first takes back the row of a commit that failed, if any. */
int put_retract(struct put *put);
/* Frees all that a put holds once it is not open. It can be tried again if it fails. */
int put_reclaim(struct put *put);
