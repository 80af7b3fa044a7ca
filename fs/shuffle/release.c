/* Removing folders. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/metrics.h"
#include "fs/shuffle/attempt.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/folder.h"
#include "fs/shuffle/janitor.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/waiter.h"

/* A removal in progress. The catalog's change lock is held throughout. */
struct removal {
    const struct caller *caller;
    struct folder *executor; /* if set, only what it produced is removed */
    struct buffer maps, attempts;
    bool forbidden;
};

static void gather(struct removal *removal, struct folder *folder)
{
    struct folder *executor = removal->executor;
    struct slot *slot;
    struct object *object;
    if (!executor && !caller_may_empty(removal->caller, &folder->object.owner))
        removal->forbidden |= folder->object.kind != OBJECT_BLOCKS;
    RB_FOREACH(slot, slots, &folder->slots) {
        if (!slot->map || (executor && slot->map->row.executor != executor->row))
            continue;
        buffer_append(&removal->maps, &slot->map, sizeof(struct map *));
        removal->forbidden |= !caller_may_empty(removal->caller, &slot->map->object.owner);
    }
    RB_FOREACH(object, object_names, &folder->attempts) {
        const char *producer = ((struct attempt *)object)->executor;
        if (executor && (!producer || strcmp(producer, executor->object.name) != 0))
            continue;
        buffer_append(&removal->attempts, &object, sizeof(struct object *));
        removal->forbidden |= !caller_may_empty(removal->caller, &object->owner);
    }
}

static int gather_below(struct removal *removal, struct folder *folder)
{
    struct object *child;
    gather(removal, folder);
    if (folder->blocks)
        gather(removal, folder->blocks);
    RB_FOREACH(child, object_names, &folder->children)
        gather(removal, (struct folder *)child);
    return buffer_status(&removal->maps) ?: buffer_status(&removal->attempts);
}

static struct usage negated(struct usage usage)
{
    return (struct usage){-usage.applications,   -usage.shuffles, -usage.executors,
                          -usage.maps,           -usage.attempts, -usage.blocks,
                          -usage.removed_blocks, -usage.bytes,    -usage.stored_bytes,
                          -usage.attempt_bytes};
}

/* Only the folder's own row changes now; the janitor clears what was under it. */
static int release(struct folder *folder, const struct removal *produced)
{
    struct catalog *catalog = folder->object.catalog;
    struct folder *parent = parent_folder(folder);
    struct folder_row row = folder_row_of(folder);
    row.released = true;
    meta_begin(catalog->meta);
    meta_put_folder(catalog->meta, &row);
    BUFFER_FOREACH(struct map *, map, &produced->maps)
        map_save_release(*map);
    int error = meta_end(catalog->meta);
    if (error)
        return error;
    BUFFER_FOREACH(struct map *, map, &produced->maps)
        map_detach(*map);
    BUFFER_FOREACH(struct attempt *, attempt, &produced->attempts)
        attempt_fail(*attempt, refuse(ECANCELED, "its executor was released"));

    HOLD(&catalog->lock);
    folder_account(parent, negated(folder->usage));
    folder->object.gone = true;
    folder_note_change(parent, clock_file_time());
    RB_REMOVE(object_names,
              folder->object.kind == OBJECT_EXECUTOR ? &parent->executors : &parent->children,
              &folder->object);
    TAILQ_INSERT_TAIL(&catalog->folders_to_clear, folder, to_clear);
    metrics_add(&metrics.releases, 1);
    waiters_wake(catalog);
    janitor_wake(catalog);
    return 0;
}

int folder_release_changing(struct folder *folder)
{
    return release(folder, &(struct removal){0});
}

/* .blocks is never gone, only unlisted. The kernel takes its node for dead, so it gets another. */
static int empty_blocks_folder(struct folder *blocks, const struct removal *removal)
{
    BUFFER_FOREACH(struct attempt *, attempt, &removal->attempts)
        attempt_detach(*attempt);
    object_renew_id(&blocks->object);
    return 0;
}

static int check_and_release(struct folder *folder, struct removal *removal, bool only_if_empty)
{
    enum object_kind kind = folder->object.kind;
    const struct caller *caller = removal->caller;
    HOLD(&folder->object.catalog->change);
    int error = object_check(folder);
    if (error)
        return error;
    bool is_owner = !caller->checked || caller->uid == 0 || caller->uid == folder->object.owner.uid;
    if (kind == OBJECT_EXECUTOR)
        removal->executor = folder;
    if (kind == OBJECT_EXECUTOR || only_if_empty || !is_owner)
        error = gather_below(removal, removal->executor ? parent_folder(folder) : folder);
    if (error)
        return error;
    if (only_if_empty && (removal->maps.size || folder->claims || !RB_EMPTY(&folder->children) ||
                          (folder->blocks && folder->blocks->claims)))
        return refuse(ENOTEMPTY, "it still holds committed data or shuffles; use rm -r, or create "
                                 ".release in it");
    if (!is_owner && removal->forbidden && (!only_if_empty || removal->attempts.size))
        return refuse(EACCES, "it holds what other users own; ask its owner to remove it");
    if (kind == OBJECT_BLOCKS)
        return empty_blocks_folder(folder, removal);
    return kind == OBJECT_EXECUTOR ? release(folder, removal) : folder_release_changing(folder);
}

int folder_release(struct folder *folder, const struct caller *caller, bool only_if_empty)
{
    struct removal removal = {.caller = caller};
    int error = check_and_release(folder, &removal, only_if_empty);
    buffer_free(&removal.maps);
    buffer_free(&removal.attempts);
    return error || only_if_empty ? error : configure_sync(folder);
}
