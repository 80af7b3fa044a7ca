#include "fs/store/window_cache.h"

#include <string.h>

#include "fs/base/cleanup.h"

enum { CACHE_BYTES = 96 << 20, SHARDS = 16, BUCKETS = 1024 };

LIST_HEAD(bucket, window);

/* All of a log's windows are in one shard. */
struct shard {
    pthread_mutex_t lock;        /* protects the rest */
    TAILQ_HEAD(, window) by_use; /* least recently used first */
    struct window_cache_usage usage;
    struct bucket buckets[BUCKETS];
};

struct window_cache {
    struct shard shards[SHARDS];
};

struct window_cache *window_cache_new(void)
{
    struct window_cache *cache = calloc(1, sizeof *cache);
    for (int i = 0; cache && i < SHARDS; i++) {
        pthread_mutex_init(&cache->shards[i].lock, NULL);
        TAILQ_INIT(&cache->shards[i].by_use);
    }
    return cache;
}

static struct bucket *bucket_of(struct shard *shard, uint64_t log, uint64_t start)
{
    return &shard->buckets[(log / SHARDS * 61 + start / WINDOW_SIZE) % BUCKETS];
}

static struct window *find(struct shard *shard, uint64_t log, uint64_t start)
{
    struct window *window = LIST_FIRST(bucket_of(shard, log, start));
    while (window && (window->log != log || window->start != start))
        window = LIST_NEXT(window, in_bucket);
    return window;
}

static void drop(struct shard *shard, struct window *window)
{
    LIST_REMOVE(window, in_bucket);
    TAILQ_REMOVE(&shard->by_use, window, by_use);
    shard->usage.bytes -= sizeof *window + window->size;
    free(window);
}

void window_cache_free(struct window_cache *cache)
{
    for (int i = 0; cache && i < SHARDS; i++) {
        struct window *window, *next;
        TAILQ_FOREACH_SAFE(window, &cache->shards[i].by_use, by_use, next)
            free(window);
    }
    free(cache);
}

bool window_cache_read(struct window_cache *cache, uint64_t log, uint64_t at, size_t size,
                       void *into)
{
    struct shard *shard = &cache->shards[log % SHARDS];
    HOLD(&shard->lock);
    struct window *window = find(shard, log, at - at % WINDOW_SIZE);
    if (!window) {
        shard->usage.misses++;
        return false;
    }
    shard->usage.hits++;
    TAILQ_REMOVE(&shard->by_use, window, by_use);
    TAILQ_INSERT_TAIL(&shard->by_use, window, by_use);
    memcpy(into, window->bytes + at % WINDOW_SIZE, size);
    return true;
}

void window_cache_add(struct window_cache *cache, struct window *window)
{
    struct shard *shard = &cache->shards[window->log % SHARDS];
    HOLD(&shard->lock);
    if (find(shard, window->log, window->start)) {
        free(window);
        return;
    }
    LIST_INSERT_HEAD(bucket_of(shard, window->log, window->start), window, in_bucket);
    TAILQ_INSERT_TAIL(&shard->by_use, window, by_use);
    shard->usage.bytes += sizeof *window + window->size;
    struct window *oldest, *next;
    TAILQ_FOREACH_SAFE(oldest, &shard->by_use, by_use, next) {
        if (shard->usage.bytes <= CACHE_BYTES / SHARDS)
            break;
        drop(shard, oldest);
    }
}

void window_cache_forget(struct window_cache *cache, uint64_t log)
{
    struct shard *shard = &cache->shards[log % SHARDS];
    HOLD(&shard->lock);
    struct window *window, *next;
    TAILQ_FOREACH_SAFE(window, &shard->by_use, by_use, next)
        if (window->log == log)
            drop(shard, window);
}

struct window_cache_usage window_cache_usage(struct window_cache *cache)
{
    struct window_cache_usage total = {0};
    for (int i = 0; i < SHARDS; i++) {
        struct shard *shard = &cache->shards[i];
        HOLD(&shard->lock);
        total.bytes += shard->usage.bytes;
        total.hits += shard->usage.hits;
        total.misses += shard->usage.misses;
    }
    return total;
}
