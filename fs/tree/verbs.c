#include "fs/tree/verbs.h"

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/shuffle/commit.h"
#include "fs/shuffle/slice.h"
#include "fs/tree/handle.h"

enum { CLOSE_POLLS = 2000, POLL_MICROSECONDS = 1000 };

static int act_on_attempt(struct attempt *attempt, enum verb verb)
{
    switch (verb) {
    case VERB_COMMIT:
        return commit_all_partitions(attempt, NULL);
    case VERB_CHECKPOINT:
        return slice_checkpoint(attempt);
    case VERB_ROLLBACK:
        return slice_rollback(attempt);
    case VERB_ABORT:
        return attempt_abort(attempt);
    default:
        return refuse(EPERM, "an attempt has nothing to release; create .abort in it");
    }
}

/* So that no stat finds a block once its release has returned. */
static void outwait_cached_names(const struct object *object)
{
    if (object->kind == OBJECT_EXECUTOR)
        object = object->parent;
    int64_t left = object->cached_until + CACHE_MARGIN - clock_now();
    struct timespec deadline = clock_deadline(MAX(left, 0));
    while (left > 0 && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        ;
}

static int release(struct object *object, const struct caller *caller)
{
    int error = object->kind == OBJECT_MAP ? map_release((struct map *)object, false)
                                           : folder_release((struct folder *)object, caller, false);
    if (!object->gone)
        return error;
    outwait_cached_names(object);
    if (!error || !*error_text())
        return error;
    AUTO_BUFFER path = {0};
    object_path(object, &path);
    return refuse(-error, "%s is released, but may be back after a crash: %s", buffer_text(&path),
                  error_text());
}

/* The kernel has checked that the caller may create a file here, which is less than a verb does. */
static int check_permission(const struct object *object, enum verb verb,
                            const struct caller *caller)
{
    if (!caller->checked)
        return 0;
    struct owner own = owner_of(object), above = owner_of(object->parent);
    bool removes_name = verb == VERB_RELEASE && caller->uid != own.uid;
    if (caller_may_empty(caller, &own) && (!removes_name || caller_may_empty(caller, &above)))
        return 0;
    return refuse(EACCES, "it is another user's; ask its owner");
}

static int act(const struct place *place, enum verb verb, const struct caller *caller)
{
    struct object *object = place->object;
    if (place->kind != PLACE_OBJECT || object->kind == OBJECT_ROOT || object->kind == OBJECT_BLOCKS)
        return refuse(EPERM, "verbs do nothing here; see .help for where each goes");
    int error = check_permission(object, verb, caller);
    if (error)
        return error;
    if (object->kind == OBJECT_ATTEMPT) {
        if ((error = act_on_attempt((struct attempt *)object, verb)))
            attempt_note_refusal((struct attempt *)object);
        else if (verb == VERB_CHECKPOINT || verb == VERB_ROLLBACK)
            in_place_begin_run((struct attempt *)object, caller);
        return error;
    }
    if (verb == VERB_RELEASE)
        return release(object, caller);
    if (object->kind != OBJECT_MAP)
        return refuse(EPERM, "this verb acts on an attempt; create it in MAP.TAG");
    return refuse(verb == VERB_COMMIT ? EEXIST : EPERM,
                  "the map has committed already; create .release in it to remove it");
}

bool tree_is_verb(const char *name)
{
    return verb_named(name) != VERB_NONE;
}

int verb_create(const struct place *folder, enum verb verb, const struct caller *caller,
                struct entry *entry, struct handle **handle)
{
    /* Made first, since nothing may fail once the verb has acted. */
    int error = handle_open_verb(folder->tree, handle);
    if (error)
        return error;
    struct tree *tree = folder->tree;
    tree->acting_verbs++;
    error = tree->is_stopping ? -ENOTCONN : act(folder, verb, caller);
    tree->acting_verbs--;
    if (error)
        handle_close(*handle);
    entry_for_verb(FIRST_VERB_NODE + tree->verbs++, entry);
    return error;
}

void tree_finish_verbs(struct tree *tree)
{
    tree->is_stopping = true;
    for (int polls = 0; tree->open_verbs && polls < CLOSE_POLLS; polls += !tree->acting_verbs)
        usleep(POLL_MICROSECONDS);
}
