/* A map's life: being attached to its shuffle, and removed from it. */
#include "fs/shuffle/map.h"

#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/metrics.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/janitor.h"
#include "fs/shuffle/roster.h"
#include "fs/shuffle/waiter.h"

static void destroy(struct object *object)
{
    struct map *map = (struct map *)object;
    if (map->users)
        datafile_drop(map->log);
    buffer_free(&map->removed);
    free(map->salvaged);
}

struct map *map_new(struct folder *folder, const struct map_row *row, struct datafile *log)
{
    char number[24];
    snprintf(number, sizeof number, "%lld", (long long)row->number);
    size_t extension_size = strlen(row->extension) + 1,
           tag_size = row->tag ? strlen(row->tag) + 1 : 0,
           origin_size = row->origin ? strlen(row->origin) + 1 : 0;
    struct map *map = object_new(folder->object.catalog, &folder->object, OBJECT_MAP,
                                 sizeof *map + extension_size + tag_size + origin_size,
                                 row->name ?: number, row->owner);
    if (!map) {
        datafile_drop(log);
        return NULL;
    }
    map->object.destroy = destroy;
    map->row = *row;
    map->row.name = row->name ? map->object.name : NULL;
    map->row.extension = memcpy(map + 1, row->extension, extension_size);
    map->row.tag = row->tag ? memcpy((char *)(map + 1) + extension_size, row->tag, tag_size) : NULL;
    if (row->origin)
        map->row.origin =
            memcpy((char *)(map + 1) + extension_size + tag_size, row->origin, origin_size);
    map->log = log;
    map->users = 1;
    map->is_used = true;
    return map;
}

struct map *map_find(struct folder *folder, uint64_t number, const char *name)
{
    HOLD(&folder->object.catalog->lock);
    struct slot *slot = object_alive(folder) ? folder_slot(folder, number, name) : NULL;
    return slot && slot->map ? object_hold(slot->map) : NULL;
}

bool map_use(struct map *map)
{
    for (int users = map->users; users > 0;)
        if (atomic_compare_exchange_weak(&map->users, &users, users + 1))
            return true;
    return false;
}

void map_unuse(struct map *map)
{
    if (--map->users == 0)
        datafile_drop(map->log);
}

struct map_row map_row_of(const struct map *map)
{
    struct map_row row = map->row;
    row.owner = map->object.owner;
    row.synced |= map->is_on_disk;
    return row;
}

void map_count_format(struct folder *folder, const struct map_row *row, int change)
{
    if (row->blocks) {
        snprintf(folder->extension, sizeof folder->extension, "%s", row->extension);
        folder->extension_users += change;
    }
    if (row->header_digest) {
        folder->header_digest = row->header_digest;
        folder->header_users += change;
    }
}

void map_attach(struct map *map, struct slot *slot)
{
    struct folder *folder = parent_folder(map);
    struct catalog *catalog = folder->object.catalog;
    slot->map = object_hold(map);
    slot->digest = map->row.digest;
    slot->digest_format = map->row.digest_format;
    folder_note_change(folder, map->row.owner.modified);
    folder->headed_maps += map->row.header_digest != 0;
    folder_account(folder, (struct usage){.maps = !map->row.name,
                                          .blocks = map->row.blocks,
                                          .bytes = map->row.bytes,
                                          .stored_bytes = map->row.stored_bytes});
    folder->was_complete |= folder_is_complete(folder);
    if (!map->row.synced) {
        map->is_unsynced = true;
        map->committed_at = clock_now();
        TAILQ_INSERT_TAIL(&catalog->unsynced_maps, map, in_unsynced);
        janitor_set_timer(catalog, map->committed_at + SYNC_DELAY);
    }
    waiters_announce(folder, slot);
}

void map_note_synced(struct map *map)
{
    if (map->is_unsynced)
        TAILQ_REMOVE(&map->object.catalog->unsynced_maps, map, in_unsynced);
    map->is_unsynced = false;
}

static void note_removal(struct folder *folder)
{
    folder->removals++;
    roster_forget(folder);
}

/* The data file goes once the last reader has closed it. */
static void give_up_data(struct map *map, bool discard)
{
    if (!map->is_used)
        return;
    map->is_used = false;
    map_note_synced(map);
    folder_account(parent_folder(map), (struct usage){.stored_bytes = -map->row.stored_bytes});
    if (discard)
        datafile_mark_discarded(map->log);
    map_unuse(map);
}

void map_unlink(struct map *map, struct slot *slot, bool discard)
{
    struct folder *folder = parent_folder(map);
    int64_t removed = map->removed_count;
    map->object.gone = true;
    slot->map = NULL;
    folder_note_change(folder, clock_file_time());
    folder->headed_maps -= map->row.header_digest != 0;
    folder_account(folder, (struct usage){.maps = -!map->row.name,
                                          .blocks = removed - map->row.blocks,
                                          .removed_blocks = -removed,
                                          .bytes = map->removed_bytes - map->row.bytes});
    map_count_format(folder, &map->row, -1);
    note_removal(folder);
    waiters_retract(folder, map);
    give_up_data(map, discard);
    object_drop(map);
}

void map_detach(struct map *map)
{
    struct folder *folder = parent_folder(map);
    HOLD(&folder->object.catalog->lock);
    struct slot *slot = folder_slot(folder, map->row.number, map->row.name);
    folder->is_completion_saved = folder->was_complete;
    map_unlink(map, slot, true);
    if (slot->name)
        folder_remove_slot(folder, slot);
}

void map_save_absence(struct folder *shuffle, const struct slot *slot)
{
    meta_put_map(shuffle->object.catalog->meta,
                 &(struct map_row){.folder = shuffle->row,
                                   .number = slot->number,
                                   .digest = slot->digest,
                                   .digest_format = slot->digest_format,
                                   .extension = shuffle->extension});
}

void map_save_release(struct map *map)
{
    struct folder *folder = parent_folder(map);
    struct meta *meta = folder->object.catalog->meta;
    if (map->row.name)
        meta_drop_map(meta, folder->row, map->row.number);
    else
        map_save_absence(folder, folder_slot(folder, map->row.number, NULL));
    meta_drop_blocks(meta, map->row.datafile);
    /* Until now the maps themselves showed that it had been complete. */
    if (folder->was_complete && !folder->is_completion_saved) {
        struct folder_row row = folder_row_of(folder);
        meta_put_folder(meta, &row);
    }
}

static int release(struct map *map, bool only_if_empty)
{
    struct catalog *catalog = map->object.catalog;
    HOLD(&catalog->change);
    int error = object_check(map);
    if (error)
        return error;
    if (only_if_empty && map->removed_count < (size_t)map->row.blocks)
        return refuse(ENOTEMPTY, "it still holds committed blocks; use rm -r, or create .release "
                                 "in it");
    meta_begin(catalog->meta);
    map_save_release(map);
    if ((error = meta_end(catalog->meta)))
        return error;
    map_detach(map);
    metrics_add(&metrics.releases, 1);
    return 0;
}

int map_release(struct map *map, bool only_if_empty)
{
    int error = release(map, only_if_empty);
    return error || only_if_empty || map->row.name ? error : configure_sync(parent_folder(map));
}

static uint64_t removed_partition(const void *item)
{
    return *(const uint32_t *)item;
}

/* The place of the first removed partition from `partition` on. */
static size_t find_removed(const struct map *map, uint32_t partition)
{
    return buffer_search(&map->removed, sizeof(uint32_t), removed_partition, partition);
}

bool map_removed_within(struct map *map, uint32_t first, uint32_t last, uint32_t *partition)
{
    if (!map->removed_count)
        return false;
    HOLD(&map->object.catalog->lock);
    size_t place = find_removed(map, first);
    if (place == map->removed_count)
        return false;
    *partition = BUFFER_ITEMS(&map->removed, uint32_t)[place];
    return *partition <= last;
}

bool map_block_is_removed(struct map *map, uint32_t partition)
{
    return map_removed_within(map, partition, partition, &(uint32_t){0});
}

/* Leaves room for one more, so that noting it cannot fail. */
static int reserve_removed(struct map *map)
{
    bool has_room = buffer_extend(&map->removed, sizeof(uint32_t));
    buffer_truncate(&map->removed, map->removed_count * sizeof(uint32_t));
    return has_room ? 0 : out_of_memory();
}

int map_note_removed_block(struct map *map, struct block_row block)
{
    size_t place = find_removed(map, block.partition);
    if (!buffer_extend(&map->removed, sizeof(uint32_t)))
        return out_of_memory();
    uint32_t *removed = BUFFER_ITEMS(&map->removed, uint32_t) + place;
    memmove(removed + 1, removed, (map->removed_count - place) * sizeof *removed);
    *removed = block.partition;
    map->removed_count++;
    map->removed_bytes += block.size;
    folder_account(parent_folder(map),
                   (struct usage){.blocks = -1, .removed_blocks = 1, .bytes = -block.size});
    note_removal(parent_folder(map));
    if (map->removed_count == (size_t)map->row.blocks)
        give_up_data(map, true);
    return 0;
}

int map_remove_block(struct map *map, uint32_t partition)
{
    struct catalog *catalog = map->object.catalog;
    struct block block;
    int found = map_block(map, partition, &block);
    if (found <= 0)
        return found ?: -ENOENT;
    HOLD(&catalog->change);
    int error = object_check(map);
    if (error || map_block_is_removed(map, partition))
        return error ?: -ENOENT;
    {
        HOLD(&catalog->lock);
        if ((error = reserve_removed(map)))
            return error;
    }
    struct block_row row = {partition, block.size};
    meta_begin(catalog->meta);
    meta_remove_block(catalog->meta, map->row.datafile, row);
    if ((error = meta_end(catalog->meta)))
        return error;
    HOLD(&catalog->lock);
    return map_note_removed_block(map, row);
}
