#include "fs/shuffle/check.h"

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/slice.h"
#include "fs/shuffle/view.h"

enum { STEP = 1 << 20 };

static bool is_damage(int error)
{
    return error == -EUCLEAN || error == -EIO;
}

static void report(const struct check *check, const struct object *object,
                   const struct block *block)
{
    AUTO_BUFFER path = {0};
    object_path(object, &path);
    const struct map *map = (const struct map *)object;
    if (block && !map->row.name)
        buffer_printf(&path, "/%u%s", (unsigned)block->partition, map->row.extension);
    check->on_damage(buffer_text(&path), error_text());
}

/* Reads the blocks one by one, to name those that the damage touches. Returns how many. */
static int name_damaged_blocks(const struct check *check, struct map *map)
{
    AUTO_BUFFER blocks = {0};
    AUTO_BUFFER room = {0};
    char *scratch = buffer_extend(&room, STEP);
    int count = scratch ? map_live_blocks(map, &blocks) : out_of_memory();
    BUFFER_FOREACH(struct block, block, &blocks) {
        int error = count < 0 ? count : view_check_block(map, block, &(struct caller){0});
        for (uint64_t at = 0; !error && at < block->size; at += STEP)
            error = block_read(map->log, block, at, MIN(block->size - at, STEP), scratch);
        if (error && !is_damage(error))
            return error;
        if (error)
            report(check, &map->object, block);
        count += error != 0;
    }
    return count;
}

static int check_map(struct check *check, struct map *map)
{
    check->maps += !map->row.name;
    if (!map_use(map))
        return 0;
    check->blocks += map->row.blocks - map->removed_count;
    check->bytes += map->row.stored_bytes;
    int error = datafile_verify(map->log, &(uint64_t){0});
    if (is_damage(error)) {
        check->damaged++;
        report(check, &map->object, NULL);
        error = MIN(name_damaged_blocks(check, map), 0);
        if (!error && check->repair) {
            error = map_release(map, false);
            check->repaired += !error;
        }
    }
    map_unuse(map);
    return error;
}

static int check_attempt(struct check *check, struct attempt *attempt)
{
    int error = slice_verify(attempt);
    if (!is_damage(error))
        return error;
    check->damaged++;
    report(check, &attempt->object, NULL);
    error = check->repair ? attempt_abort(attempt) : 0;
    check->repaired += check->repair && !error;
    return error;
}

static void gather_folder(struct folder *folder, struct buffer *objects)
{
    struct slot *slot;
    struct object *attempt;
    RB_FOREACH(slot, slots, &folder->slots)
        if (slot->map && !buffer_append(objects, &slot->map, sizeof(struct object *)))
            object_hold(slot->map);
    RB_FOREACH(attempt, object_names, &folder->attempts)
        if (!buffer_append(objects, &attempt, sizeof(struct object *)))
            object_hold(attempt);
}

/* Holds every map and attempt, and returns their stored bytes. */
static uint64_t gather(struct catalog *catalog, struct buffer *objects)
{
    HOLD(&catalog->lock);
    struct object *app, *shuffle;
    RB_FOREACH(app, object_names, &catalog->root->children) {
        gather_folder(((struct folder *)app)->blocks, objects);
        RB_FOREACH(shuffle, object_names, &((struct folder *)app)->children)
            gather_folder((struct folder *)shuffle, objects);
    }
    return catalog->root->usage.stored_bytes;
}

int check_store(struct catalog *catalog, struct check *check)
{
    AUTO_BUFFER objects = {0};
    uint64_t total = gather(catalog, &objects);
    int error = buffer_status(&objects) ?: meta_check(catalog->meta);
    BUFFER_FOREACH(struct object *, object, &objects) {
        if (!error && object_alive(*object))
            error = (*object)->kind == OBJECT_MAP ? check_map(check, (struct map *)*object)
                                                  : check_attempt(check, (struct attempt *)*object);
        object_drop(*object);
        check->on_progress(check->bytes, total);
    }
    return error;
}
