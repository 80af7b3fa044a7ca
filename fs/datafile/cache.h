/* Recently read pieces of sealed logs, already verified and decoded. A reducer takes a small block
 * from every map; the window around it holds the next reducers' blocks too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fs/base/buffer.h"
#include "fs/base/containers.h"

enum { CACHE_BYTES = 96 << 20 };

/* A log, or whatever else has windows; and which of its windows. */
struct cache_key {
    uint64_t owner, number;
};

struct cache_entry {
    struct cache_key key;
    LIST_ENTRY(cache_entry) in_bucket;
    size_t size;
    size_t unread; /* it goes when this many more bytes have been read once */
    bool was_used, is_listed;
    TAILQ_ENTRY(cache_entry) by_age;
    LIST_ENTRY(cache_entry) in_owner;
    char bytes[];
};

/* Only the cache touches it, under its own locks. */
LIST_HEAD(cache_entry_list, cache_entry);

struct cache_usage {
    uint64_t bytes, hits, misses;
};

struct cache *cache_new(void);
void cache_free(struct cache *cache);

/* A block is mostly read once, so a window that has been read through is dropped, and its memory
 * reused while the processor still has it. */
enum read_kind { READ_ONCE, READ_AGAIN };

/* Copies part of a window, if it is here. */
bool cache_read(struct cache *cache, struct cache_key key, size_t offset, size_t size, void *into,
                enum read_kind kind);
/* Appends all of a window, if it is here. */
bool cache_get(struct cache *cache, struct cache_key key, struct buffer *into);
/* Takes a window from malloc, with its key, size and unread set. `owned` lists its owner's windows,
 * or is NULL if they need never be forgotten. */
void cache_add(struct cache *cache, struct cache_entry *window, struct cache_entry_list *owned);
void cache_forget(struct cache *cache, uint64_t owner, struct cache_entry_list *owned);
struct cache_usage cache_usage(struct cache *cache);
