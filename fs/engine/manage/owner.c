/* Changing who owns an object, its mode and its time. */
#include "fs/engine/model/map.h"
#include "fs/engine/write/attempt.h"

static void put_row_with_owner(struct object *object, struct owner owner, struct meta *meta)
{
    if (as_attempt(object)) {
        struct attempt_row row = attempt_row_of(as_attempt(object));
        row.owner = owner;
        meta_put_attempt(meta, &row);
    } else if (as_map(object)) {
        struct map_row row = output_row_of(&as_map(object)->output);
        row.owner = owner;
        meta_put_map(meta, &row);
    } else {
        ASSERT(object_kind(object) <= OBJECT_EXECUTOR);
        struct folder_row row = folder_row_of((struct folder *)object);
        row.owner = owner;
        meta_put_folder(meta, &row);
    }
}

static int change_owner(struct object *object, struct owner owner)
{
    AUTO_CHANGE change = change_begin(object->domain);
    int error = object_check(object);
    if (error)
        return error;
    put_row_with_owner(object, owner, change_meta(&change));
    if (!(error = change_save(&change)))
        object->owner = owner;
    return error;
}

int object_set_owner(any_object any, struct owner owner)
{
    struct attempt *attempt = as_attempt(any.object);
    if (!attempt)
        return change_owner(any.object, owner);
    /* A commit takes the attempt's row away, and must not find it put back. */
    LOCK(&attempt->draft.lock);
    return change_owner(any.object, owner);
}
