#include "fs/datafile/cache.h"

#include <malloc.h>
#include <stdatomic.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/base/cleanup.h"

enum { SHARDS = 16, BUCKETS = 4096, EVICTED_BYTES_A_TRIM = 16 << 20 };

/* All of a source's entries are in one shard. */
struct shard {
    pthread_mutex_t lock;             /* protects the rest */
    TAILQ_HEAD(, cache_entry) by_age; /* oldest first */
    struct cache_usage usage;
    struct cache_entry_list buckets[BUCKETS];
};

struct cache {
    size_t capacity;
    _Atomic size_t evicted_bytes; /* since the heap was last trimmed */
    struct shard shards[SHARDS];
};

struct cache *cache_new(size_t capacity)
{
    struct cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->capacity = capacity;
    for (int i = 0; i < SHARDS; i++) {
        cache->shards[i].lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
        TAILQ_INIT(&cache->shards[i].by_age);
    }
    return cache;
}

size_t cache_capacity(const struct cache *cache)
{
    return cache->capacity;
}

/* The source is hashed, since a shuffle's data files may have ids in any stride, such as every
 * second one. */
static struct shard *shard_of(struct cache *cache, uint64_t source)
{
    return &cache->shards[XXH3_64bits(&source, sizeof source) % SHARDS];
}

static struct cache_entry_list *bucket_of(struct shard *shard, struct cache_key key)
{
    return &shard->buckets[XXH3_64bits(&key, sizeof key) % BUCKETS];
}

static struct cache_entry *find_entry(struct shard *shard, struct cache_key key)
{
    struct cache_entry *entry = LIST_FIRST(bucket_of(shard, key));
    while (entry && (entry->key.source != key.source || entry->key.number != key.number))
        entry = LIST_NEXT(entry, in_bucket);
    return entry;
}

static void drop_entry(struct shard *shard, struct cache_entry *entry)
{
    LIST_REMOVE(entry, in_bucket);
    if (entry->is_listed)
        LIST_REMOVE(entry, in_source);
    TAILQ_REMOVE(&shard->by_age, entry, by_age);
    shard->usage.bytes -= sizeof *entry + entry->size;
    free(entry);
}

void cache_free(struct cache *cache)
{
    for (int i = 0; cache && i < SHARDS; i++) {
        struct cache_entry *entry, *next;
        TAILQ_FOREACH_SAFE(entry, &cache->shards[i].by_age, by_age, next)
            free(entry);
    }
    free(cache);
}

static struct cache_entry *use_entry(struct shard *shard, struct cache_key key)
{
    struct cache_entry *entry = find_entry(shard, key);
    if (!entry) {
        shard->usage.misses++;
        return NULL;
    }
    shard->usage.hits++;
    entry->was_used = true;
    return entry;
}

bool cache_read(struct cache *cache, struct cache_key key, size_t offset, size_t size, void *into,
                enum read_kind kind)
{
    struct shard *shard = shard_of(cache, key.source);
    HOLD(&shard->lock);
    struct cache_entry *entry = use_entry(shard, key);
    if (!entry)
        return false;
    memcpy(into, entry->bytes + offset, size);
    if (kind == READ_ONCE && (entry->unread -= MIN(size, entry->unread)) == 0)
        drop_entry(shard, entry);
    return true;
}

bool cache_get(struct cache *cache, struct cache_key key, struct buffer *into)
{
    struct shard *shard = shard_of(cache, key.source);
    HOLD(&shard->lock);
    struct cache_entry *entry = use_entry(shard, key);
    return entry && !buffer_append(into, entry->bytes, entry->size);
}

ssize_t cache_get_into(struct cache *cache, struct cache_key key, void *into, size_t room)
{
    struct shard *shard = shard_of(cache, key.source);
    HOLD(&shard->lock);
    struct cache_entry *entry = use_entry(shard, key);
    if (!entry || entry->size > room)
        return -1;
    memcpy(into, entry->bytes, entry->size);
    return entry->size;
}

void cache_put(struct cache *cache, struct cache_key key, const void *bytes, size_t size)
{
    struct cache_entry *entry = malloc(sizeof *entry + size);
    if (!entry)
        return;
    *entry = (struct cache_entry){.key = key, .size = size, .unread = size};
    if (size)
        memcpy(entry->bytes, bytes, size);
    cache_add(cache, entry, NULL);
}

static void add_entry(struct cache *cache, struct cache_entry *entry, struct cache_entry_list *list)
{
    struct shard *shard = shard_of(cache, entry->key.source);
    HOLD(&shard->lock);
    struct cache_entry *twin = find_entry(shard, entry->key);
    if (twin) {
        twin->unread -= MIN(twin->unread, entry->size - entry->unread);
        free(entry);
        return;
    }
    entry->was_used = false;
    entry->is_listed = list;
    if (list)
        LIST_INSERT_HEAD(list, entry, in_source);
    LIST_INSERT_HEAD(bucket_of(shard, entry->key), entry, in_bucket);
    TAILQ_INSERT_TAIL(&shard->by_age, entry, by_age);
    shard->usage.bytes += sizeof *entry + entry->size;
    /* An entry that was used gets a second turn. That keeps list upkeep out of the reads. */
    while (shard->usage.bytes > cache->capacity / SHARDS) {
        struct cache_entry *oldest = TAILQ_FIRST(&shard->by_age);
        if (!oldest->was_used) {
            cache->evicted_bytes += oldest->size;
            drop_entry(shard, oldest);
            continue;
        }
        oldest->was_used = false;
        TAILQ_REMOVE(&shard->by_age, oldest, by_age);
        TAILQ_INSERT_TAIL(&shard->by_age, oldest, by_age);
    }
}

/* A thread often evicts what was allocated in another's arena, where it cannot use the room. Unless
 * that room is given back, each arena comes to hold as much as the whole cache. */
void cache_add(struct cache *cache, struct cache_entry *entry, struct cache_entry_list *list)
{
    add_entry(cache, entry, list);
    if (cache->evicted_bytes >= EVICTED_BYTES_A_TRIM &&
        atomic_exchange(&cache->evicted_bytes, 0) >= EVICTED_BYTES_A_TRIM)
        malloc_trim(0);
}

void cache_forget(struct cache *cache, uint64_t source, struct cache_entry_list *list)
{
    struct shard *shard = shard_of(cache, source);
    HOLD(&shard->lock);
    struct cache_entry *entry, *next;
    LIST_FOREACH_SAFE(entry, list, in_source, next)
        drop_entry(shard, entry);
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
