#include "fs/store/window_cache.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/base/cleanup.h"

enum { CACHE_BYTES = 96 << 20, SHARDS = 16, BUCKETS = 1024 };

LIST_HEAD(bucket, window);

/* All of a log's windows are in one shard. */
struct shard {
    pthread_mutex_t lock;        /* protects the rest */
    TAILQ_HEAD(, window) by_age; /* oldest first */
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
        cache->shards[i].lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
        TAILQ_INIT(&cache->shards[i].by_age);
    }
    return cache;
}

/* A shuffle's logs may have ids in any stride, such as every second one. */
static uint64_t scatter(uint64_t log)
{
    return XXH3_64bits(&log, sizeof log);
}

static struct shard *shard_of(struct window_cache *cache, uint64_t log)
{
    return &cache->shards[scatter(log) % SHARDS];
}

static struct bucket *bucket_of(struct shard *shard, uint64_t log, uint64_t start)
{
    return &shard->buckets[(scatter(log) / SHARDS + start / WINDOW_SIZE) % BUCKETS];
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
    TAILQ_REMOVE(&shard->by_age, window, by_age);
    shard->usage.bytes -= sizeof *window + window->size;
    free(window);
}

void window_cache_free(struct window_cache *cache)
{
    for (int i = 0; cache && i < SHARDS; i++) {
        struct window *window, *next;
        TAILQ_FOREACH_SAFE(window, &cache->shards[i].by_age, by_age, next)
            free(window);
    }
    free(cache);
}

static struct window *use(struct shard *shard, uint64_t log, uint64_t start)
{
    struct window *window = find(shard, log, start);
    if (!window) {
        shard->usage.misses++;
        return NULL;
    }
    shard->usage.hits++;
    window->was_used = true;
    return window;
}

bool window_cache_read(struct window_cache *cache, uint64_t log, uint64_t at, size_t size,
                       void *into, enum read_kind kind)
{
    struct shard *shard = shard_of(cache, log);
    HOLD(&shard->lock);
    struct window *window = use(shard, log, at - at % WINDOW_SIZE);
    if (!window)
        return false;
    memcpy(into, window->bytes + at % WINDOW_SIZE, size);
    if (kind == READ_ONCE && (window->unread -= MIN(size, window->unread)) == 0)
        drop(shard, window);
    return true;
}

bool window_cache_get(struct window_cache *cache, uint64_t log, uint64_t start, struct buffer *into)
{
    struct shard *shard = shard_of(cache, log);
    HOLD(&shard->lock);
    struct window *window = use(shard, log, start);
    return window && !buffer_append(into, window->bytes, window->size);
}

void window_cache_add(struct window_cache *cache, struct window *window)
{
    struct shard *shard = shard_of(cache, window->log);
    HOLD(&shard->lock);
    struct window *twin = find(shard, window->log, window->start);
    if (twin) {
        twin->unread -= MIN(twin->unread, window->size - window->unread);
        free(window);
        return;
    }
    window->was_used = false;
    LIST_INSERT_HEAD(bucket_of(shard, window->log, window->start), window, in_bucket);
    TAILQ_INSERT_TAIL(&shard->by_age, window, by_age);
    shard->usage.bytes += sizeof *window + window->size;
    /* One that was used gets a second turn. That keeps list upkeep out of the reads. */
    while (shard->usage.bytes > CACHE_BYTES / SHARDS) {
        struct window *oldest = TAILQ_FIRST(&shard->by_age);
        if (!oldest->was_used) {
            drop(shard, oldest);
            continue;
        }
        oldest->was_used = false;
        TAILQ_REMOVE(&shard->by_age, oldest, by_age);
        TAILQ_INSERT_TAIL(&shard->by_age, oldest, by_age);
    }
}

void window_cache_forget(struct window_cache *cache, uint64_t log)
{
    struct shard *shard = shard_of(cache, log);
    HOLD(&shard->lock);
    struct window *window, *next;
    TAILQ_FOREACH_SAFE(window, &shard->by_age, by_age, next)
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
