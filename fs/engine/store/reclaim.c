#include "fs/engine/store/reclaim.h"

#include "fs/engine/core/schedule.h"
#include "fs/engine/model/map_set.h"
#include "fs/engine/model/slot.h"
#include "fs/engine/write/attempt.h"
#include "fs/engine/write/put.h"

static struct slot *first_slot(struct shuffle *shuffle)
{
    LOCK(&shuffle->domain.lock);
    return shuffle_slot_from(shuffle, 0);
}

/* A shuffle that is gone gets no new slots, so other changes can run between one map and
 * the next. */
static void clear_maps(struct shuffle *shuffle, bool discard)
{
    for (struct slot *slot = first_slot(shuffle); slot; slot = RB_NEXT(slot_tree, NULL, slot)) {
        AUTO_CHANGE change = change_begin(&shuffle->domain);
        change_apply(&change);
        if (slot->map)
            slot_detach(slot->map, discard);
    }
    LOCK(&shuffle->domain.lock);
    map_sets_forget(shuffle);
}

/* Gives false if the folder had no child left. A child that holds things itself is queued. */
static bool clear_one_child(struct object *folder, bool discard)
{
    AUTO_CHANGE change = change_begin(folder->domain);
    change_apply(&change);
    struct object *child = RB_ROOT(&folder->children);
    if (!child)
        return false;
    if (as_attempt(child)) {
        attempt_leave(as_attempt(child), DRAFT_ABORTED);
    } else if (as_put(child)) {
        draft_leave(&as_put(child)->draft, DRAFT_ABORTED);
    } else if (object_kind(child) == OBJECT_NAMED_BLOCK) {
        named_block_detach((struct named_block *)child, discard);
    } else {
        schedule_reclaim(child);
        object_unlink(child);
    }
    return true;
}

static void clear_folder(struct object *folder, bool discard)
{
    if (as_shuffle(folder))
        clear_maps(as_shuffle(folder), discard);
    while (clear_one_child(folder, discard))
        ;
}

static struct draft *as_draft(struct object *object)
{
    return as_attempt(object) || as_put(object) ? (struct draft *)object : NULL;
}

static int reclaim_object(struct object *object, bool *met_folders)
{
    if (!as_draft(object)) {
        clear_folder(object, true);
        *met_folders = true;
        return 0;
    }
    LOCK(&as_draft(object)->lock);
    return as_put(object) ? put_reclaim(as_put(object)) : attempt_reclaim(as_attempt(object));
}

int reclaim_queued(struct store *store, bool *met_folders)
{
    const struct object *first_failed = NULL;
    int first_error = 0;
    for (bool has_come_round = false; !has_come_round;) {
        AUTO_UNREF struct object *object = schedule_take_next(store);
        if (!object)
            break;
        has_come_round = object == first_failed;
        int error = has_come_round ? first_error : reclaim_object(object, met_folders);
        if (error)
            schedule_retry(object);
        if (error && !first_failed) {
            first_failed = object;
            first_error = error;
        }
    }
    return first_error;
}

void reclaim_all_memory(struct store *store)
{
    clear_folder(&store->folder.object, false);
    for (struct object *object; (object = schedule_take_next(store)); object_unref(object)) {
        if (!as_draft(object)) {
            clear_folder(object, false);
            continue;
        }
        LOCK(&as_draft(object)->lock);
        draft_remove_files(as_draft(object));
    }
}
