/* How long the kernel may cache names, and what it may have cached.
 *
 * The kernel is never told to drop a name: that call takes a folder's lock, and a daemon that was
 * killed while waiting for it could never die. So a folder's name is cached for good, and its node
 * answers that it is gone. The names of files and of partition folders are not cached at all,
 * except that a block's is cached for a moment after a listing. A release waits until that moment
 * has passed. */
#pragma once

#include <stdatomic.h>

#include "fs/engine/engine.h"

#define LISTED_SECONDS 0.1
#define FOR_GOOD_SECONDS 1e6

enum { NAME_CACHE_SIZE = 4096 };

/* These times go by object id. Objects that share an entry only cause a needless wait. */
struct name_cache {
    _Atomic int64_t listed_until[NAME_CACHE_SIZE];
    _Atomic int64_t wants_attributes_until[NAME_CACHE_SIZE];
};

/* Notes that the name of a block of `output` is about to be cached. */
void name_cache_note_listed(struct name_cache *cache, struct object *output);
/* Notes that a block of `output` was looked up by itself. */
void name_cache_note_lookup(struct name_cache *cache, struct object *output);
/* Whether programs have lately been asking for the attributes of a shuffle's blocks. */
bool name_cache_wants_attributes(struct name_cache *cache, struct object *shuffle);
/* Whether the kernel may have cached the name of a block in or below the object. */
bool name_cache_may_hold(struct name_cache *cache, struct object *object);
void name_cache_await_expiry(struct name_cache *cache, struct object *object);
