#include "fs/engine/model/slot.h"

#include <string.h>

#include "fs/base/clock.h"
#include "fs/engine/model/map_set.h"
#include "fs/engine/model/waiter.h"

void slot_save_empty(struct shuffle *shuffle, const struct slot *slot, struct change *change)
{
    meta_put_map(change_meta(change), &(struct map_row){.folder = shuffle->folder.row,
                                                        .number = slot->number,
                                                        .digest = slot->digest,
                                                        .digest_format = slot->digest_format,
                                                        .extension = shuffle->format.extension});
}

void slot_save_release(struct map *map, struct change *change)
{
    struct shuffle *shuffle = shuffle_of_map(map);
    slot_save_empty(shuffle, map->slot, change);
    meta_drop_blocks(change_meta(change), map->output.row.datafile);
    /* Until now the maps themselves showed that the shuffle had been complete. */
    if (shuffle->was_complete && !shuffle->is_completion_saved)
        folder_put_row(&shuffle->folder, change);
}

void shuffle_raise_generation(struct shuffle *shuffle)
{
    ASSERT_APPLYING(&shuffle->domain);
    shuffle->generation++;
    map_sets_forget(shuffle);
}

void slot_attach(struct map *map)
{
    struct shuffle *shuffle = shuffle_of_map(map);
    const struct map_row *row = &map->output.row;
    object_ref(map);
    shuffle_set_map(shuffle, map->slot, map);
    map->slot->digest = row->digest;
    map->slot->digest_format = row->digest_format;
    output_enter(&map->output, &shuffle->account);
    account_add(&shuffle->account, (struct usage){.maps = 1});
    if (row->header_digest && shuffle->format.committed_header_users++ == 0)
        shuffle_raise_generation(shuffle);
    waiters_announce(shuffle, map->slot);
}

void slot_detach(struct map *map, bool discard)
{
    struct shuffle *shuffle = shuffle_of_map(map);
    const struct map_row *row = &map->output.row;
    map->output.object.is_gone = true;
    shuffle_set_map(shuffle, map->slot, NULL);
    shuffle_count_format(shuffle, row, -1);
    shuffle->format.committed_header_users -= row->header_digest != 0;
    shuffle_raise_generation(shuffle);
    object_touch(shuffle, clock_file_time());
    waiters_retract(shuffle, map->slot);
    output_give_up_bytes(&map->output, discard);
    struct usage held = map_usage(map), change = {0};
    usage_add(&change, &held, -1);
    account_add(&shuffle->account, change);
    object_unref(map);
}

void slot_apply_release(struct map *map)
{
    shuffle_of_map(map)->is_completion_saved = shuffle_of_map(map)->was_complete;
    slot_detach(map, true);
}

void slot_remove_block(struct map *map, struct block_row block)
{
    struct shuffle *shuffle = shuffle_of_map(map);
    size_t index = vector_search(&map->removed, partition, block.partition);
    struct removed_block *place = map->removed.items + index;
    ASSERT(map->removed.count < map->removed.untyped.capacity);
    memmove(place + 1, place, (map->removed.count++ - index) * sizeof *place);
    place->partition = block.partition;
    map->removed_bytes += block.size;
    map->has_removals = true;
    account_add(&shuffle->account,
                (struct usage){.blocks = -1, .removed_blocks = 1, .bytes = -block.size});
    shuffle_raise_generation(shuffle);
    if (map->removed.count == (size_t)map->output.row.blocks)
        output_give_up_bytes(&map->output, true);
}
