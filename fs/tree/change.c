/* Making, removing and renaming names, and changing attributes. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/commit.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/names.h"
#include "fs/shuffle/slice.h"
#include "fs/tree/handle.h"
#include "fs/tree/verbs.h"

static int refuse_here(const struct place *place)
{
    if (place_is(place, OBJECT_MAP) || place->kind == PLACE_BLOCK)
        return refuse(EPERM, "committed data never changes; remove the map to run it again");
    if (place_is(place, OBJECT_ATTEMPT))
        return refuse(EPERM, "an attempt holds only plain files; write them directly in it");
    if (place_is(place, OBJECT_BLOCKS))
        return refuse(EPERM, "a block is written under a name that starts with a dot, and then "
                             "renamed; or use shufflefs put");
    if (place_is(place, OBJECT_ROOT) || place_is(place, OBJECT_APP) ||
        place_is(place, OBJECT_SHUFFLE))
        return refuse(EPERM, "files are written in attempts; mkdir APP/SHUFFLE/MAP.TAG, and write "
                             "there");
    return refuse(EPERM, "the daemon makes what is here; it can only be read");
}

int tree_mkdir(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
               mode_t mode, struct entry *entry)
{
    AUTO_PLACE place;
    int error = place_find(tree, parent, &place);
    if (error)
        return error;
    struct folder *folder = (struct folder *)place.object;
    struct owner above = owner_of(place.object),
                 owner = caller_owner(caller, &above, S_IFDIR | mode);
    AUTO_DROP struct attempt *attempt = NULL;
    AUTO_DROP struct folder *made = NULL;
    if (place_is(&place, OBJECT_SHUFFLE))
        error = in_place_check_mkdir(name, mode) ?: attempt_begin(folder, name, owner, &attempt);
    else if (place.kind == PLACE_EXECUTORS)
        error = folder_make(folder, OBJECT_EXECUTOR, name, owner, &made);
    else if (place_is(&place, OBJECT_ROOT) || place_is(&place, OBJECT_APP))
        error = folder_make(folder, place.object->kind + 1, name, owner, &made);
    else
        return refuse_here(&place);
    if (attempt)
        in_place_note_mkdir(attempt, caller, mode);
    if (!error)
        entry_for_folder(tree, attempt ? &attempt->object : &made->object, PLACE_OBJECT, entry);
    return error;
}

static int create_file(struct tree *tree, const struct caller *caller, struct attempt *attempt,
                       const char *name, struct owner owner, int flags, struct entry *entry,
                       struct handle **handle)
{
    AUTO_DROP struct file *file = NULL;
    HOLD(&attempt->lock);
    int error = file_create(attempt, name, owner, &file);
    if (error)
        return error;
    if ((error = handle_open_file(tree, caller, file, flags, handle)))
        return attempt_fail(attempt, error);
    entry_for_file(file, entry);
    return 0;
}

int tree_create(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
                mode_t mode, int flags, struct entry *entry, struct handle **handle)
{
    AUTO_PLACE place;
    int error = place_find(tree, parent, &place);
    if (error)
        return error;
    if (verb_named(name))
        return verb_create(&place, verb_named(name), caller, entry, handle);
    struct owner above = owner_of(place.object), owner = caller_owner(caller, &above, mode);
    if (place_is(&place, OBJECT_ATTEMPT))
        return in_place_check_create((struct attempt *)place.object, caller, flags)
                   ?: create_file(tree, caller, (struct attempt *)place.object, name, owner, flags,
                                  entry, handle);
    if (!place_is(&place, OBJECT_BLOCKS) || name[0] != '.')
        return refuse_here(&place);
    AUTO_DROP struct attempt *attempt = NULL;
    if ((error = attempt_begin((struct folder *)place.object, name, owner, &attempt)))
        return error;
    if ((error = create_file(tree, caller, attempt, BLOCK_FILE, owner, flags, entry, handle)))
        attempt_abort(attempt);
    return error;
}

void tree_fail_attempt(struct tree *tree, node_id node, int error)
{
    AUTO_PLACE place;
    if (place_find(tree, node, &place))
        return;
    if (place_is(&place, OBJECT_FILE))
        attempt_fail(attempt_of((struct file *)place.object), error);
    else if (place_is(&place, OBJECT_ATTEMPT))
        attempt_fail((struct attempt *)place.object, error);
}

static int unlink_file(struct attempt *attempt, const char *name)
{
    HOLD(&attempt->lock);
    slice_recall(attempt);
    int error = object_check(attempt);
    struct file *file = file_is_visible(attempt, name) ? file_named(attempt, name) : NULL;
    if (error || !file)
        return error ?: -ENOENT;
    file_unlink(file);
    return 0;
}

static bool is_generated_name(const char *name)
{
    return !strcmp(name, ".status") || !strcmp(name, ".config");
}

static int refuse_control_name(void)
{
    return refuse(EPERM, "control names cannot be removed or renamed; leave them be");
}

int tree_unlink(struct tree *tree, node_id parent, const char *name)
{
    AUTO_PLACE place;
    int error = place_find(tree, parent, &place);
    if (error)
        return error;
    uint32_t partition;
    if (place_is(&place, OBJECT_BLOCKS) && name[0] == '.') {
        AUTO_DROP struct attempt *attempt = attempt_named((struct folder *)place.object, name);
        return attempt ? attempt_abort(attempt) : -ENOENT;
    }
    if (place_is(&place, OBJECT_BLOCKS)) {
        AUTO_DROP struct map *map = map_find((struct folder *)place.object, 0, name);
        return map ? map_release(map, false) : -ENOENT;
    }
    if (place_is(&place, OBJECT_ATTEMPT) && !is_generated_name(name))
        return unlink_file((struct attempt *)place.object, name);
    if (place_is(&place, OBJECT_MAP) &&
        block_name_partition((struct map *)place.object, name, &partition))
        return map_remove_block((struct map *)place.object, partition);
    return place.kind == PLACE_OBJECT ? refuse_control_name() : refuse_here(&place);
}

static int check_may_end(const struct caller *caller, const struct object *attempt)
{
    struct owner owner = owner_of(attempt);
    return caller_may_empty(caller, &owner)
               ? 0
               : refuse(EACCES, "the attempt is another user's; ask its owner");
}

int tree_rmdir(struct tree *tree, const struct caller *caller, node_id parent, const char *name)
{
    struct entry entry;
    int error = tree_lookup(tree, caller, parent, name, &entry);
    if (error)
        return error;
    AUTO_PLACE place;
    error = place_find(tree, entry.node, &place);
    tree_forget(tree, entry.node, 1);
    if (error)
        return error;
    if (place.kind != PLACE_OBJECT)
        return refuse_control_name();
    if (place.object->kind == OBJECT_ATTEMPT)
        return check_may_end(caller, place.object) ?: attempt_abort((struct attempt *)place.object);
    if (place.object->kind == OBJECT_MAP)
        return map_release((struct map *)place.object, true);
    return folder_release((struct folder *)place.object, caller, true);
}

static int rename_file(struct attempt *attempt, const char *name, const char *new_name)
{
    if (is_generated_name(name) || is_generated_name(new_name) || verb_named(new_name))
        return refuse_control_name();
    if (!attempt->tag)
        return refuse(EPERM, "files written in place cannot be renamed; use MAP.TAG");
    HOLD(&attempt->lock);
    int error = object_check(attempt) ?: attempt_check(attempt);
    struct file *file = file_named(attempt, name);
    return error ?: file ? file_rename(file, new_name) : -ENOENT;
}

static bool is_commit_name(const struct attempt *attempt, const char *new_name)
{
    uint64_t map;
    if (!attempt->slot)
        return new_name[0] != '.';
    return attempt->tag && text_to_number(new_name, MAP_MAX, &map) && map == attempt->slot->number;
}

/* EXDEV has mv copy a file and remove it. That must never be done with a whole attempt or a block.
 */
static bool takes_copy(struct tree *tree, node_id folder, const char *name)
{
    AUTO_PLACE place;
    return !place_find(tree, folder, &place) && !verb_named(name) &&
           (place_is(&place, OBJECT_ATTEMPT) ||
            (place_is(&place, OBJECT_BLOCKS) && name[0] == '.'));
}

int tree_rename(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
                node_id new_parent, const char *new_name)
{
    AUTO_PLACE place;
    int error = place_find(tree, parent, &place);
    if (error)
        return error;
    if (place_is(&place, OBJECT_MAP))
        return refuse_here(&place);
    if (new_parent != parent && place_is(&place, OBJECT_ATTEMPT) &&
        takes_copy(tree, new_parent, new_name))
        return -EXDEV;
    if (new_parent != parent)
        return refuse(EPERM, "nothing moves from one folder to another; copy it, or to commit use "
                             "mv -T MAP.TAG MAP");
    if (place_is(&place, OBJECT_ATTEMPT))
        return rename_file((struct attempt *)place.object, name, new_name);
    bool holds_attempts = place_is(&place, OBJECT_SHUFFLE) || place_is(&place, OBJECT_BLOCKS);
    AUTO_DROP struct attempt *attempt =
        holds_attempts ? attempt_named((struct folder *)place.object, name) : NULL;
    /* The kernel may still have the name of an attempt that has ended. */
    struct entry entry;
    if (!attempt && (error = tree_lookup(tree, caller, parent, name, &entry)))
        return error;
    if (!attempt)
        tree_forget(tree, entry.node, 1);
    if (!attempt || !is_commit_name(attempt, new_name))
        return refuse(EPERM, "the only rename here is a commit: MAP.TAG to its own MAP, or in "
                             ".blocks .NAME to NAME; remove it and make another instead");
    if ((error = check_may_end(caller, &attempt->object)))
        return error;
    if ((error = commit_all_partitions(attempt, new_name)))
        attempt_note_refusal(attempt);
    return error;
}

static struct owner changed_owner(struct owner owner, const struct attribute_change *change)
{
    return (struct owner){change->uid == -1 ? owner.uid : change->uid,
                          change->gid == -1 ? owner.gid : change->gid,
                          change->mode == -1 ? owner.mode : change->mode & ALLPERMS,
                          change->modified == -1 ? owner.modified : change->modified};
}

static int change_file(struct file *file, const struct attribute_change *change)
{
    struct attempt *attempt = attempt_of(file);
    HOLD(&attempt->lock);
    int error = change->size == -1 ? 0 : file_truncate(file, change->size);
    if (error)
        return error;
    file_set_owner(file, changed_owner(file->object.owner, change));
    file_mark_changed(file);
    return 0;
}

static bool changes_only_times(const struct attribute_change *change)
{
    return change->size == -1 && change->mode == -1 && change->uid == -1 && change->gid == -1;
}

int tree_change(struct tree *tree, const struct caller *caller, node_id node,
                const struct attribute_change *change, struct entry *entry)
{
    AUTO_PLACE place;
    int error = place_find(tree, node, &place);
    if (!error && place_is(&place, OBJECT_ATTEMPT) && change->modified != -1)
        error = in_place_check_set_times((struct attempt *)place.object, caller);
    if (error)
        return error;
    if (place_is(&place, OBJECT_FILE))
        error = change_file((struct file *)place.object, change);
    else if (place.kind == PLACE_OBJECT && place.object->kind != OBJECT_BLOCKS)
        error = configure_owner(place.object, changed_owner(owner_of(place.object), change));
    if (error || (error = tree_stat(tree, node, entry)))
        return error;
    /* Tools that write .config or a verb may go on to copy attributes to it. And the kernel follows
     * an unlink with a change of times, whose failure a reader would get from close. */
    bool is_harmless = place.kind == PLACE_OBJECT || place.kind == PLACE_VERB ||
                       (place.generated && place.generated->kind == GENERATED_CONFIG) ||
                       (!entry->attributes.st_nlink && changes_only_times(change));
    return is_harmless ? 0 : refuse_here(&place);
}
