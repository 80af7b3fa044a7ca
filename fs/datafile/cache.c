#include "fs/datafile/cache.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/base/cleanup.h"

enum { SHARDS = 16, BUCKETS = 4096 };

/* All of an owner's windows are in one shard. */
struct shard {
    pthread_mutex_t lock;             /* protects the rest */
    TAILQ_HEAD(, cache_entry) by_age; /* oldest first */
    struct cache_usage usage;
    struct cache_entry_list buckets[BUCKETS];
};

struct cache {
    struct shard shards[SHARDS];
};

struct cache *cache_new(void)
{
    struct cache *cache = calloc(1, sizeof *cache);
    for (int i = 0; cache && i < SHARDS; i++) {
        cache->shards[i].lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
        TAILQ_INIT(&cache->shards[i].by_age);
    }
    return cache;
}

/* Hashed, since a shuffle's logs may have ids in any stride, such as every second one. */
static struct shard *shard_of(struct cache *cache, uint64_t owner)
{
    return &cache->shards[XXH3_64bits(&owner, sizeof owner) % SHARDS];
}

static struct cache_entry_list *bucket_of(struct shard *shard, struct cache_key key)
{
    return &shard->buckets[XXH3_64bits(&key, sizeof key) % BUCKETS];
}

static struct cache_entry *find(struct shard *shard, struct cache_key key)
{
    struct cache_entry *window = LIST_FIRST(bucket_of(shard, key));
    while (window && (window->key.owner != key.owner || window->key.number != key.number))
        window = LIST_NEXT(window, in_bucket);
    return window;
}

static void drop(struct shard *shard, struct cache_entry *window)
{
    LIST_REMOVE(window, in_bucket);
    if (window->is_listed)
        LIST_REMOVE(window, in_owner);
    TAILQ_REMOVE(&shard->by_age, window, by_age);
    shard->usage.bytes -= sizeof *window + window->size;
    free(window);
}

void cache_free(struct cache *cache)
{
    for (int i = 0; cache && i < SHARDS; i++) {
        struct cache_entry *window, *next;
        TAILQ_FOREACH_SAFE(window, &cache->shards[i].by_age, by_age, next)
            free(window);
    }
    free(cache);
}

static struct cache_entry *use(struct shard *shard, struct cache_key key)
{
    struct cache_entry *window = find(shard, key);
    if (!window) {
        shard->usage.misses++;
        return NULL;
    }
    shard->usage.hits++;
    window->was_used = true;
    return window;
}

bool cache_read(struct cache *cache, struct cache_key key, size_t offset, size_t size, void *into,
                enum read_kind kind)
{
    struct shard *shard = shard_of(cache, key.owner);
    HOLD(&shard->lock);
    struct cache_entry *window = use(shard, key);
    if (!window)
        return false;
    memcpy(into, window->bytes + offset, size);
    if (kind == READ_ONCE && (window->unread -= MIN(size, window->unread)) == 0)
        drop(shard, window);
    return true;
}

bool cache_get(struct cache *cache, struct cache_key key, struct buffer *into)
{
    struct shard *shard = shard_of(cache, key.owner);
    HOLD(&shard->lock);
    struct cache_entry *window = use(shard, key);
    return window && !buffer_append(into, window->bytes, window->size);
}

void cache_add(struct cache *cache, struct cache_entry *window, struct cache_entry_list *owned)
{
    struct shard *shard = shard_of(cache, window->key.owner);
    HOLD(&shard->lock);
    struct cache_entry *twin = find(shard, window->key);
    if (twin) {
        twin->unread -= MIN(twin->unread, window->size - window->unread);
        free(window);
        return;
    }
    window->was_used = false;
    window->is_listed = owned;
    if (owned)
        LIST_INSERT_HEAD(owned, window, in_owner);
    LIST_INSERT_HEAD(bucket_of(shard, window->key), window, in_bucket);
    TAILQ_INSERT_TAIL(&shard->by_age, window, by_age);
    shard->usage.bytes += sizeof *window + window->size;
    /* One that was used gets a second turn. That keeps list upkeep out of the reads. */
    while (shard->usage.bytes > CACHE_BYTES / SHARDS) {
        struct cache_entry *oldest = TAILQ_FIRST(&shard->by_age);
        if (!oldest->was_used) {
            drop(shard, oldest);
            continue;
        }
        oldest->was_used = false;
        TAILQ_REMOVE(&shard->by_age, oldest, by_age);
        TAILQ_INSERT_TAIL(&shard->by_age, oldest, by_age);
    }
}

void cache_forget(struct cache *cache, uint64_t owner, struct cache_entry_list *owned)
{
    struct shard *shard = shard_of(cache, owner);
    HOLD(&shard->lock);
    struct cache_entry *window, *next;
    LIST_FOREACH_SAFE(window, owned, in_owner, next)
        drop(shard, window);
}

struct cache_usage cache_usage(struct cache *cache)
{
    struct cache_usage total = {0};
    for (int i = 0; i < SHARDS; i++) {
        struct shard *shard = &cache->shards[i];
        HOLD(&shard->lock);
        total.bytes += shard->usage.bytes;
        total.hits += shard->usage.hits;
        total.misses += shard->usage.misses;
    }
    return total;
}
