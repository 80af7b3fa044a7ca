/* Recently read pieces of sealed logs, already verified and decoded. A reducer takes a small block
 * from every map; the window around it holds the next reducers' blocks too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fs/base/buffer.h"
#include "fs/base/containers.h"

enum { WINDOW_SIZE = 16 * 1024 };

struct window {
    uint64_t log, start;
    size_t size;
    size_t unread; /* it goes when this many more bytes have been read once */
    LIST_ENTRY(window) in_bucket;
    bool was_used;
    TAILQ_ENTRY(window) by_age;
    char bytes[];
};

struct window_cache_usage {
    uint64_t bytes, hits, misses;
};

struct window_cache *window_cache_new(void);
void window_cache_free(struct window_cache *cache);

/* A block is mostly read once, so a window that has been read through is dropped, and its memory
 * reused while the processor still has it. */
enum read_kind { READ_ONCE, READ_AGAIN };

/* Copies a range that lies within one window, if that window is here. */
bool window_cache_read(struct window_cache *cache, uint64_t log, uint64_t at, size_t size,
                       void *into, enum read_kind kind);
/* Appends all of a window, which may be of any size. */
bool window_cache_get(struct window_cache *cache, uint64_t log, uint64_t start,
                      struct buffer *into);
/* Takes a window from malloc. */
void window_cache_add(struct window_cache *cache, struct window *window);
void window_cache_forget(struct window_cache *cache, uint64_t log);
struct window_cache_usage window_cache_usage(struct window_cache *cache);
