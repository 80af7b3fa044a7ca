#include "fs/shuffle/totals.h"

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/shuffle/map.h"

struct total {
    struct block_row row;
    RB_ENTRY(total) by_partition;
};

static int compare_totals(const struct total *left, const struct total *right)
{
    return COMPARE(left->row.partition, right->row.partition);
}

RB_GENERATE_PRIVATE(totals, total, by_partition, compare_totals)

void totals_clear(struct folder *shuffle)
{
    struct total *total, *next;
    RB_FOREACH_SAFE(total, totals, &shuffle->totals, next) {
        RB_REMOVE(totals, &shuffle->totals, total);
        free(total);
    }
    shuffle->totals_round++;
}

static struct total *add_total(struct folder *shuffle, const struct total *wanted)
{
    struct total *total = malloc(sizeof *total);
    if (total) {
        *total = *wanted;
        RB_INSERT(totals, &shuffle->totals, total);
    }
    return total;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the tree has them */
static int add_map(struct folder *shuffle, struct map *map)
{
    AUTO_BUFFER blocks = {0};
    int error = map_live_blocks(map, &blocks);
    if (error)
        return error;
    struct total *total = NULL;
    BUFFER_FOREACH(struct block, block, &blocks) {
        struct total wanted = {.row.partition = block->partition};
        /* Maps mostly write the same partitions, so it is mostly the next one. */
        total = total ? RB_NEXT(totals, &shuffle->totals, total) : NULL;
        if (!total || total->row.partition != wanted.row.partition)
            total = RB_FIND(totals, &shuffle->totals, &wanted);
        if (!total && !(total = add_total(shuffle, &wanted)))
            return out_of_memory();
        total->row.size += block->size;
    }
    map->totals_round = shuffle->totals_round + 1;
    return 0;
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

static int find_new_maps(struct folder *shuffle, struct buffer *maps)
{
    HOLD(&shuffle->object.catalog->lock);
    if (shuffle->totals_removals != shuffle->removals)
        totals_clear(shuffle);
    shuffle->totals_removals = shuffle->removals;
    struct slot *slot;
    RB_FOREACH(slot, slots, &shuffle->slots)
        if (slot->map && slot->map->totals_round != shuffle->totals_round + 1 &&
            !buffer_append(maps, &slot->map, sizeof(struct map *)))
            object_hold(slot->map);
    return buffer_status(maps);
}

int totals_list(struct folder *shuffle, struct buffer *into)
{
    HOLD(&shuffle->totals_lock);
    AUTO_BUFFER maps = {0};
    int error = find_new_maps(shuffle, &maps);
    BUFFER_FOREACH(struct map *, map, &maps) {
        error = error ?: add_map(shuffle, *map);
        object_drop(*map);
    }
    if (error) {
        totals_clear(shuffle);
        return error;
    }
    struct total *total;
    RB_FOREACH(total, totals, &shuffle->totals)
        buffer_append(into, &total->row, sizeof total->row);
    return buffer_status(into);
}
