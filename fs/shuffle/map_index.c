/* Finding a map's blocks. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/shuffle/map.h"

enum { ENTRY_BATCH = 256 };

struct search {
    struct map *map;
    const struct block *salvaged; /* if not NULL, this is searched instead of the log */
    uint32_t first, last;
    struct buffer *into;
    uint32_t *next;
};

static int read_entries(const struct search *search, uint64_t first, size_t count,
                        struct block *into)
{
    struct map *map = search->map;
    if (search->salvaged) {
        memcpy(into, search->salvaged + first, count * sizeof *into);
        return 0;
    }
    return index_read_blocks(map->log, map->row.index_at, first, count, into);
}

/* Finds the place of the first block from `partition` on, and reads it if there is one.
 *
 * Partitions rise by at least one an entry, so any known entry bounds the search. Reducers come
 * nearly in order, which leaves an entry or two after the bookmark; and a map that wrote every
 * partition has each at its own number. */
static int find_entry(const struct search *search, uint64_t *place, struct block *found)
{
    struct map *map = search->map;
    struct bookmark mark = atomic_load_explicit(&map->bookmark, memory_order_relaxed);
    uint32_t partition = search->first;
    bool is_ahead = partition >= mark.partition;
    uint64_t low = mark.place - (is_ahead ? 0 : MIN(mark.place, mark.partition - partition));
    uint64_t highest = MIN(mark.place + (is_ahead ? partition - mark.partition : 0), partition);
    uint64_t high = MIN((uint64_t)map->row.blocks, highest + 1);
    for (uint64_t middle = high - 1; low < high; middle = low + (high - low) / 2) {
        struct block block;
        int error = read_entries(search, middle, 1, &block);
        if (error)
            return error;
        if (block.partition < partition) {
            low = middle + 1;
            continue;
        }
        *found = block;
        high = middle;
        uint64_t excess = block.partition - partition;
        low = MAX(low, middle - MIN(middle, excess));
    }
    *place = low;
    atomic_store_explicit(&map->bookmark, ((struct bookmark){partition, low}),
                          memory_order_relaxed);
    return 0;
}

/* Returns whether the search goes on. */
static bool offer(const struct search *search, const struct block *block)
{
    if (block->partition <= search->last) {
        buffer_append(search->into, block, sizeof *block);
        return block->partition < search->last || search->next;
    }
    if (search->next)
        *search->next = MIN(*search->next, block->partition);
    return false;
}

static int search_index(const struct search *search)
{
    struct map *map = search->map;
    struct block blocks[ENTRY_BATCH];
    uint64_t place, count = map->row.blocks;
    blocks[0] = (struct block){0};
    int error = find_entry(search, &place, blocks);
    if (error || place == count || !offer(search, blocks))
        return error;
    for (size_t batch = 1; (place += batch) < count;) {
        batch =
            MIN(MIN(count - place, ENTRY_BATCH), search->last - blocks[batch - 1].partition + 1U);
        if ((error = read_entries(search, place, batch, blocks)))
            return error;
        for (size_t i = 0; i < batch; i++)
            if (!offer(search, &blocks[i]))
                return 0;
    }
    return 0;
}

static int add_row(void *blocks, const struct block_row *row)
{
    struct block block = {
        .partition = row->partition, .size = row->size, .mode = 0644, .lost = true};
    return buffer_append(blocks, &block, sizeof block);
}

/* Without its data file a map still has names and sizes, in meta.db. So a damaged one can be listed
 * and removed, and its blocks give an error when opened instead of seeming not to be there. */
static int salvage(struct map *map)
{
    AUTO_BUFFER blocks = {0};
    int error = map->salvaged ? 0
                              : meta_each_block(map->object.catalog->meta, map->row.datafile,
                                                add_row, &blocks);
    if (error || map->salvaged)
        return error;
    if (BUFFER_COUNT(&blocks, struct block) != (size_t)map->row.blocks)
        return refuse(EIO, "the index of map %s cannot be read; release the map and run it again",
                      map->object.name);
    if (atomic_compare_exchange_strong(&map->salvaged, &(struct block *){NULL},
                                       BUFFER_ITEMS(&blocks, struct block)))
        blocks = (struct buffer){0};
    return 0;
}

int map_blocks(struct map *map, uint32_t first, uint32_t last, struct buffer *into, uint32_t *next)
{
    if (!map_use(map))
        return 0;
    datafile_set_cache_sharers(map->log, parent_folder(map)->map_count);
    struct search search = {map, NULL, first, last, into, next};
    size_t start = into->size;
    int error = search_index(&search);
    map_unuse(map);
    if (error == -EIO && !into->failed && !(error = salvage(map))) {
        buffer_truncate(into, start);
        search.salvaged = map->salvaged;
        error = search_index(&search);
    }
    return error ?: buffer_status(into);
}

void map_prefetch_index(struct map *map)
{
    if (map->is_cold && atomic_exchange(&map->is_cold, false))
        datafile_prefetch_end(map->log, datafile_size(map->log) - map->row.index_at);
}

int map_block(struct map *map, uint32_t partition, struct block *block)
{
    AUTO_BUFFER found = {0};
    int error = map_blocks(map, partition, partition, &found, NULL);
    if (error || !found.size)
        return error;
    *block = *BUFFER_ITEMS(&found, struct block);
    return 1;
}

int map_live_blocks(struct map *map, struct buffer *into)
{
    int error = map_blocks(map, 0, PARTITION_MAX, into, NULL);
    if (error || !map->removed_count)
        return error;
    size_t kept = 0;
    BUFFER_FOREACH(struct block, block, into)
        if (!map_block_is_removed(map, block->partition))
            BUFFER_ITEMS(into, struct block)[kept++] = *block;
    buffer_truncate(into, kept * sizeof(struct block));
    return 0;
}

int map_read_checksums(struct map *map, struct buffer *into)
{
    return index_read_checksums(map->log, map->row.index_at, map->row.blocks, map->row.checksums,
                                into);
}
