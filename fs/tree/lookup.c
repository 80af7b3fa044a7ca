/* From a name to a node, and from a node to its attributes. */
#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/names.h"
#include "fs/shuffle/slice.h"
#include "fs/tree/reports.h"
#include "fs/tree/views.h"

enum { NOT_GENERATED = 1 };

static int draft_root_file(const struct place *place, uid_t reader, const char *name,
                           struct generated *draft)
{
    if (!strcmp(name, ".help"))
        return report_help(&draft->text);
    if (!strcmp(name, ".errors"))
        return catalog_format_refusals(place->tree->catalog, reader, &draft->text);
    return strcmp(name, ".metrics") ? NOT_GENERATED
                                    : report_metrics(place->tree->catalog, &draft->text);
}

static int draft_contents(const struct place *place, uid_t reader, const char *name,
                          struct generated *draft, uint64_t *size)
{
    struct object *object = place->object;
    uint64_t map;
    if (place_is_view(place))
        return views_lookup(place, name, draft, size);
    if (place->kind == PLACE_DESCRIPTORS)
        return text_to_number(name, MAP_MAX, &map)
                   ? report_descriptor((struct folder *)object, map, &draft->text)
                   : -ENOENT;
    if (place->kind != PLACE_OBJECT || name[0] != '.' || object->kind == OBJECT_BLOCKS)
        return NOT_GENERATED;
    if (!strcmp(name, ".status")) {
        draft->kind = GENERATED_STATUS;
        return report_status(object, &draft->text);
    }
    if (object->kind == OBJECT_ROOT)
        return draft_root_file(place, reader, name, draft);
    if (!strcmp(name, ".config") && object->kind != OBJECT_MAP) {
        draft->kind = GENERATED_CONFIG;
        return configure_show(object, &draft->text);
    }
    draft->kind = GENERATED_WAIT;
    *size = WAIT_FILE_SIZE;
    return object->kind == OBJECT_SHUFFLE && !strcmp(name, ".wait") ? 0 : NOT_GENERATED;
}

/* A generated file can be read by whoever can list its folder, and a .config written by whoever
 * could empty it. */
static struct owner generated_owner(const struct place *place, uid_t reader, const char *name,
                                    enum generated_kind kind)
{
    struct owner owner = owner_of(place->object);
    uint64_t number;
    AUTO_DROP struct map *map = NULL;
    if (place->kind == PLACE_DESCRIPTORS && text_to_number(name, MAP_MAX, &number) &&
        (map = map_find((struct folder *)place->object, number, NULL)))
        owner = owner_of(&map->object);
    if (place_is(place, OBJECT_ROOT))
        owner = (struct owner){geteuid(), getegid(), strcmp(name, ".help") ? 0600 : 0644, 0};
    /* Each user's .errors is a private file with a node of its own, since the kernel caches sizes
     * and pages by node. */
    if (place_is(place, OBJECT_ROOT) && !strcmp(name, ".errors"))
        owner.uid = reader;
    if (kind != GENERATED_FOLDER) {
        owner.mode &= kind == GENERATED_CONFIG && !(owner.mode & S_ISVTX) ? 0666 : 0644;
        owner.modified = clock_file_time();
    }
    return owner;
}

static int lookup_generated(const struct place *place, uid_t reader, const char *name,
                            struct entry *entry)
{
    __attribute__((cleanup(generated_free_draft))) struct generated draft = {
        .kind = GENERATED_TEXT, .object = place->object->id};
    uint64_t size = 0;
    int error = draft_contents(place, reader, name, &draft, &size);
    if (error)
        return error;
    AUTO_BUFFER path = {0};
    const char *folder = control_folder_names[place->kind];
    if (buffer_printf(&path, "%s%s/%s", folder ? "/" : "",
                      place->generated ? place->generated->path : folder ?: "", name))
        return out_of_memory();
    draft.path = path.data;
    path = (struct buffer){0};
    struct owner owner = generated_owner(place, reader, name, draft.kind);
    if (draft.kind == GENERATED_VIEW)
        owner.modified = draft.modified;
    entry_fill(&draft.entry, 0, draft.kind == GENERATED_FOLDER ? S_IFDIR : S_IFREG, owner,
               size ?: draft.text.size);
    if (draft.error)
        draft.entry.name_seconds = 0;
    return generated_publish(&place->tree->generated, &draft, entry);
}

static int lookup_file(struct attempt *attempt, const char *name, struct entry *entry)
{
    HOLD(&attempt->lock);
    slice_recall(attempt);
    int error = object_check(attempt);
    if (error || !file_is_visible(attempt, name) || verb_named(name))
        return error ?: -ENOENT;
    struct file *file = file_named(attempt, name);
    /* "No such file" would tell a writer that it has no .state to resume from. */
    if (!file)
        return (attempt->forgot_files ? attempt_check(attempt) : 0) ?: -ENOENT;
    entry_for_file(file, entry);
    return 0;
}

static int lookup_block(struct map *map, uint32_t partition, bool is_listed, struct entry *entry)
{
    if (is_listed) {
        int64_t until = clock_now() + (int64_t)(LISTED_SECONDS * NANOSECONDS);
        for (struct object *object = &map->object; object; object = object->parent)
            object->cached_until = until;
    } else if (clock_now() < map->object.cached_until) {
        parent_folder(map)->wants_attributes_until = clock_now() + NANOSECONDS;
    }
    struct block block;
    int found = place_find_block(map, partition, &block);
    int error = object_check(map) ?: MIN(found, 0);
    if (error || map_block_is_removed(map, partition))
        return error ?: -ENOENT;
    entry_for_block(map, &block, entry);
    entry->name_seconds = is_listed ? LISTED_SECONDS : 0;
    return 0;
}

static int lookup_in_blocks(struct folder *blocks, const char *name, bool is_listed,
                            struct entry *entry)
{
    if (name[0] == '.') {
        AUTO_DROP struct attempt *attempt = attempt_named(blocks, name);
        return attempt && !lookup_file(attempt, BLOCK_FILE, entry) ? 0 : -ENOENT;
    }
    AUTO_DROP struct map *map = map_find(blocks, 0, name);
    return map ? lookup_block(map, 0, is_listed, entry) : -ENOENT;
}

/* Returns it held, or NULL. */
static void *find_in_shuffle(struct folder *shuffle, const char *name)
{
    uint64_t number;
    HOLD(&shuffle->object.catalog->lock);
    struct slot *slot = name_is_map(name, &number) ? folder_slot(shuffle, number, NULL) : NULL;
    void *found = slot && slot->map ? (void *)slot->map : object_named(&shuffle->attempts, name);
    return found ? object_hold(found) : NULL;
}

static int lookup_folder(const struct place *place, const char *name, struct entry *entry)
{
    struct folder *folder = (struct folder *)place->object;
    for (enum place_kind kind = PLACE_EXECUTORS; name[0] == '.' && kind <= PLACE_BY_PARTITION;
         kind++) {
        if (place_is(place, kind == PLACE_EXECUTORS ? OBJECT_APP : OBJECT_SHUFFLE) &&
            !strcmp(name, control_folder_names[kind])) {
            entry_for_folder(place->tree, place->object, kind, entry);
            return 0;
        }
    }
    AUTO_DROP struct object *found = NULL;
    if (place_is(place, OBJECT_SHUFFLE))
        found = find_in_shuffle(folder, name);
    else if (place->kind == PLACE_EXECUTORS)
        found = (struct object *)folder_find(folder, OBJECT_EXECUTOR, name);
    else if (place_is(place, OBJECT_APP) && !strcmp(name, BLOCKS_FOLDER))
        found = (struct object *)folder_find(folder, OBJECT_BLOCKS, name);
    else
        found = (struct object *)folder_find(folder, OBJECT_SHUFFLE, name);
    if (found)
        entry_for_folder(place->tree, found, PLACE_OBJECT, entry);
    return found ? 0 : -ENOENT;
}

static int lookup(struct tree *tree, uid_t reader, node_id parent, const char *name, bool is_listed,
                  struct entry *entry)
{
    AUTO_PLACE place;
    int error = place_find(tree, parent, &place);
    if (error)
        return error;
    if (strlen(name) > NAME_LENGTH_MAX)
        return refuse(ENAMETOOLONG, "a name holds at most %d bytes; shorten it", NAME_LENGTH_MAX);
    if ((error = lookup_generated(&place, reader, name, entry)) != NOT_GENERATED)
        return error;
    uint32_t partition;
    if (place_is(&place, OBJECT_ATTEMPT))
        return lookup_file((struct attempt *)place.object, name, entry);
    if (place_is(&place, OBJECT_MAP))
        return block_name_partition((struct map *)place.object, name, &partition)
                   ? lookup_block((struct map *)place.object, partition, is_listed, entry)
                   : -ENOENT;
    if (place_is(&place, OBJECT_BLOCKS))
        return lookup_in_blocks((struct folder *)place.object, name, is_listed, entry);
    return lookup_folder(&place, name, entry);
}

int tree_lookup(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
                struct entry *entry)
{
    return lookup(tree, caller->uid, parent, name, false, entry);
}

int tree_lookup_listed(struct tree *tree, node_id parent, const char *name, struct entry *entry)
{
    /* No name that is listed depends on its reader. */
    return lookup(tree, geteuid(), parent, name, true, entry);
}

void tree_forget(struct tree *tree, node_id node, uint64_t lookups)
{
    if (node >= FIRST_GENERATED_NODE && node < FIRST_VERB_NODE)
        generated_forget(&tree->generated, node, lookups);
}

static int stat_block(struct map *map, uint32_t partition, struct entry *entry)
{
    struct block block;
    int found = place_find_block(map, partition, &block);
    if (found < 0)
        return found;
    entry_for_block(map, &block, entry);
    entry->attributes.st_nlink = object_alive(map) && !map_block_is_removed(map, partition);
    return 0;
}

int tree_stat(struct tree *tree, node_id node, struct entry *entry)
{
    AUTO_PLACE place;
    int error = place_find(tree, node, &place);
    /* The kernel checks the mode of a working folder even to leave it. No name leads here. */
    if (error == -ESTALE && tree->is_shared && place.kind == PLACE_OBJECT && node < FIRST_FILE_ID) {
        entry_fill(entry, node, S_IFDIR, (struct owner){.mode = 0755}, 0);
        return 0;
    }
    if (error)
        return error;
    if (place.kind == PLACE_BLOCK)
        return stat_block((struct map *)place.object, place.partition, entry);
    if (place.kind == PLACE_VERB) {
        entry_for_verb(node, entry);
    } else if (place.generated) {
        *entry = place.generated->entry;
    } else if (place_is(&place, OBJECT_FILE)) {
        HOLD(&attempt_of((struct file *)place.object)->lock);
        entry_for_file((struct file *)place.object, entry);
    } else {
        entry_for_folder(tree, place.object, place.kind, entry);
    }
    return 0;
}

int tree_space(struct tree *tree, struct statvfs *space)
{
    int error = volume_space(tree->catalog->volume, space);
    space->f_namemax = NAME_LENGTH_MAX;
    return error;
}
