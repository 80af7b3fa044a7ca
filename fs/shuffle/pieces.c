#include "fs/shuffle/pieces.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/datafile/cache.h"

/* Visiting a map's index costs about the same for one partition as for many. So a reducer's visit
 * takes its neighbours' blocks too, and leaves them in the cache, under the roster's stamp. */
enum { NEIGHBOURS_MAX = 32, NEIGHBOUR_BLOCKS_MAX = 32 * 1024, FEWEST_MAPS = 4 };

#define NOT_A_LOG (UINT64_C(1) << 63)

/* They come by map, and go by partition and then by map. */
static int transpose(struct buffer *pieces, uint32_t first, uint32_t last)
{
    size_t *starts = calloc(last - first + 2, sizeof *starts);
    struct buffer sorted = {0};
    struct piece *places = starts ? buffer_extend(&sorted, pieces->size) : NULL;
    if (!places) {
        free(starts);
        return out_of_memory();
    }
    BUFFER_FOREACH(struct piece, piece, pieces)
        starts[piece->block.partition - first + 1]++;
    for (uint32_t i = 1; i <= last - first; i++)
        starts[i] += starts[i - 1];
    BUFFER_FOREACH(struct piece, piece, pieces)
        places[starts[piece->block.partition - first]++] = *piece;
    free(starts);
    buffer_free(pieces);
    *pieces = sorted;
    return 0;
}

static int visit_maps(const struct roster *roster, uint32_t first, uint32_t last,
                      struct buffer *into, uint32_t *next)
{
    AUTO_BUFFER blocks = {0};
    for (size_t i = 0; i < roster->count; i++) {
        buffer_truncate(&blocks, 0);
        int error = map_blocks(roster->members[i].map, first, last, &blocks, next);
        if (error)
            return error;
        struct piece *room =
            buffer_extend(into, BUFFER_COUNT(&blocks, struct block) * sizeof *room);
        if (!room)
            return out_of_memory();
        BUFFER_FOREACH(struct block, block, &blocks)
            if (block->size)
                *room++ = (struct piece){0, i, *block};
        buffer_truncate(into, (char *)room - into->data);
    }
    return first == last || roster->count < 2 ? 0 : transpose(into, first, last);
}

static void keep(struct cache *cache, struct cache_key key, const struct piece *pieces,
                 size_t count)
{
    /* What a damaged index gave may not be the last word. */
    for (size_t i = 0; i < count; i++)
        if (pieces[i].block.lost)
            return;
    cache_put(cache, key, pieces, count * sizeof *pieces);
}

/* An engine that leaves out the maps whose block is empty names another set for each partition, and
 * would never ask for the neighbours. */
static bool serves_many_partitions(struct roster *roster, uint32_t partition)
{
    uint32_t first_asked = 0;
    return !roster->ranges.size ||
           (!atomic_compare_exchange_strong(&roster->first_asked, &first_asked, partition + 1) &&
            first_asked != partition + 1);
}

static int gather_one(struct roster *roster, uint32_t partition, struct buffer *into)
{
    struct cache *cache = roster->members[0].map->object.catalog->data.cache;
    uint64_t owner = roster->stamp | NOT_A_LOG;
    if (cache_get(cache, (struct cache_key){owner, partition}, into))
        return 0;
    /* All the maps at once, so that a cold disk has many reads to work on. */
    for (size_t i = 0; i < roster->count; i++)
        if (roster->members[i].is_used)
            map_prefetch_index(roster->members[i].map);
    if (!serves_many_partitions(roster, partition))
        return visit_maps(roster, partition, partition, into, NULL);
    uint32_t span = MIN(NEIGHBOUR_BLOCKS_MAX / roster->count, NEIGHBOURS_MAX);
    uint32_t first = partition - partition % span, last = MIN(first + span - 1, PARTITION_MAX);
    AUTO_BUFFER all = {0};
    int error = visit_maps(roster, first, last, &all, NULL);
    const struct piece *row = BUFFER_ITEMS(&all, struct piece);
    size_t left = BUFFER_COUNT(&all, struct piece);
    for (uint32_t each = first; each <= last && !error; each++) {
        size_t count = 0;
        while (count < left && row[count].block.partition == each)
            count++;
        keep(cache, (struct cache_key){owner, each}, row, count);
        if (each == partition)
            error = buffer_append(into, row, count * sizeof *row);
        row += count;
        left -= count;
    }
    return error;
}

int pieces_gather(struct roster *roster, uint32_t first, uint32_t last, struct buffer *into,
                  uint32_t *next)
{
    buffer_truncate(into, 0);
    if (first != last || next || roster->count < FEWEST_MAPS ||
        roster->count > NEIGHBOUR_BLOCKS_MAX / 2)
        return visit_maps(roster, first, last, into, next);
    return gather_one(roster, first, into);
}
