#include "fs/tree/place.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/names.h"

enum { ID_SHIFT = 25, IS_BLOCK = 1 << 24, SECTOR = 512, IO_SIZE = 128 * 1024 };

#define SHARED_FOLDER_SECONDS 1.0

const char *const control_folder_names[PLACE_VERB + 1] = {[PLACE_EXECUTORS] = ".executors",
                                                          [PLACE_DESCRIPTORS] = ".descriptors",
                                                          [PLACE_REDUCE] = ".reduce",
                                                          [PLACE_SIZES] = ".sizes",
                                                          [PLACE_BY_PARTITION] = ".by-partition"};

struct tree *tree_new(struct catalog *catalog, bool is_shared)
{
    struct tree *tree = calloc(1, sizeof *tree);
    if (!tree)
        return NULL;
    tree->catalog = catalog;
    tree->is_shared = is_shared;
    pthread_mutex_init(&tree->handles_lock, NULL);
    for (int i = 0; i < OPEN_COUNTS; i++)
        pthread_mutex_init(&tree->open_counts[i].lock, NULL);
    generated_table_init(&tree->generated);
    return tree;
}

void tree_free(struct tree *tree)
{
    if (!tree)
        return;
    while (!LIST_EMPTY(&tree->handles))
        handle_close(LIST_FIRST(&tree->handles));
    generated_table_free(&tree->generated);
    free(tree);
}

node_id node_of(const struct object *object, enum place_kind kind)
{
    return object->id << ID_SHIFT | kind;
}

int place_find(struct tree *tree, node_id node, struct place *place)
{
    *place = (struct place){.tree = tree, .node = node, .kind = PLACE_OBJECT};
    uint64_t id = node;
    if (node >= FIRST_VERB_NODE) {
        place->kind = PLACE_VERB;
        return 0;
    }
    if (node >= FIRST_GENERATED_NODE) {
        place->kind = PLACE_GENERATED;
        if (!(place->generated = generated_find(&tree->generated, node)))
            return -ESTALE;
        id = place->generated->object;
    } else if (node < FIRST_FILE_ID) {
        id = node >> ID_SHIFT;
        place->partition = node & PARTITION_MAX;
        place->kind = node & IS_BLOCK ? PLACE_BLOCK : (enum place_kind)place->partition;
    }
    place->object = object_find(tree->catalog, id);
    if (place->generated && place->generated->kind != GENERATED_FOLDER)
        return 0;
    if (!place->object)
        return object_id_error(id);
    return place->kind == PLACE_BLOCK || (node >= FIRST_FILE_ID && !place->generated)
               ? 0
               : object_check(place->object);
}

void place_drop(struct place *place)
{
    object_drop(place->object);
    if (place->generated)
        generated_drop(&place->tree->generated, place->generated);
}

bool place_is(const struct place *place, enum object_kind kind)
{
    return place->kind == PLACE_OBJECT && place->object->kind == kind;
}

void place_path(const struct place *place, struct buffer *into)
{
    const struct object *object = place->object;
    if (!object)
        return;
    if (object->kind == OBJECT_FILE) {
        struct attempt *attempt = attempt_of((const struct file *)object);
        object_path(&attempt->object, into);
        HOLD(&attempt->lock);
        if (attempt->slot)
            buffer_printf(into, "/%s", object->name);
        return;
    }
    object_path(object, into);
    const struct map *map = (const struct map *)object;
    if (place->generated)
        buffer_printf(into, "%s", place->generated->path);
    else if (place->kind == PLACE_BLOCK && !map->row.name)
        buffer_printf(into, "/%u%s", place->partition, map->row.extension);
    else if (control_folder_names[place->kind])
        buffer_printf(into, "/%s", control_folder_names[place->kind]);
}

/* The kernel writes cached pages back as root, so that failure goes to the file's owner. */
static uid_t user_to_tell(const struct place *place, const struct caller *caller)
{
    if (caller->uid != 0 || !place->object || !place_is(place, OBJECT_FILE))
        return caller->uid;
    HOLD(&attempt_of((struct file *)place->object)->lock);
    return place->object->owner.uid;
}

void tree_note_refusal(struct tree *tree, const struct caller *caller, node_id node,
                       const char *name, int error)
{
    AUTO_BUFFER path = {0};
    AUTO_PLACE place;
    place_find(tree, node, &place);
    place_path(&place, &path);
    if (name || !path.size)
        buffer_printf(&path, "/%s", name ?: "");
    catalog_note_refusal(tree->catalog, user_to_tell(&place, caller), buffer_text(&path), error);
}

struct owner owner_of(const struct object *object)
{
    HOLD(&object->catalog->lock);
    return object->kind == OBJECT_BLOCKS ? object->parent->owner : object->owner;
}

void entry_fill(struct entry *entry, node_id node, mode_t type, struct owner owner, uint64_t size)
{
    int64_t fraction = (owner.modified % NANOSECONDS + NANOSECONDS) % NANOSECONDS;
    struct timespec time = {(owner.modified - fraction) / NANOSECONDS, fraction};
    /* One link tells find that a folder's count says nothing of what is in it. */
    *entry = (struct entry){.node = node,
                            .attributes = {.st_ino = node,
                                           .st_mode = type | owner.mode,
                                           .st_nlink = 1,
                                           .st_uid = owner.uid,
                                           .st_gid = owner.gid,
                                           .st_size = size,
                                           .st_blksize = IO_SIZE,
                                           .st_blocks = howmany(size, SECTOR),
                                           .st_atim = time,
                                           .st_mtim = time,
                                           .st_ctim = time},
                            .name_seconds = type == S_IFDIR ? FOR_GOOD : 0,
                            .attribute_seconds = type == S_IFDIR ? 0 : FOR_GOOD};
}

void entry_for_folder(const struct tree *tree, const struct object *object, enum place_kind kind,
                      struct entry *entry)
{
    entry_fill(entry, node_of(object, kind), S_IFDIR, owner_of(object), 0);
    /* When the kernel checks modes it wants these for every path. */
    if (tree->is_shared && kind == PLACE_OBJECT && object->kind <= OBJECT_SHUFFLE)
        entry->attribute_seconds = SHARED_FOLDER_SECONDS;
    if (tree->is_shared && object->kind >= OBJECT_ATTEMPT)
        entry->name_seconds = 0;
}

void entry_for_file(const struct file *file, struct entry *entry)
{
    entry_fill(entry, file->object.id, S_IFREG, file->object.owner, file->size);
    entry->attributes.st_nlink = !file->object.gone;
}

void entry_for_block(const struct map *map, const struct block *block, struct entry *entry)
{
    struct owner owner = {map->row.block_uid, map->row.block_gid, block->mode,
                          map->row.owner.modified};
    entry_fill(entry, node_of(&map->object, 0) | IS_BLOCK | block->partition, S_IFREG, owner,
               block->size);
}

void entry_for_verb(node_id node, struct entry *entry)
{
    entry_fill(entry, node, S_IFREG, (struct owner){geteuid(), getegid(), 0666, clock_file_time()},
               0);
}

int place_find_block(struct map *map, uint32_t partition, struct block *block)
{
    *block = (struct block){.partition = partition, .mode = 0644};
    int found = map_block(map, partition, block);
    return found || partition < map->row.partitions ? found : -ENOENT;
}

enum verb verb_named(const char *name)
{
    static const char *const names[] = {[VERB_COMMIT] = ".commit",
                                        [VERB_ABORT] = ".abort",
                                        [VERB_CHECKPOINT] = ".checkpoint",
                                        [VERB_ROLLBACK] = ".rollback",
                                        [VERB_RELEASE] = ".release"};
    for (size_t verb = VERB_COMMIT; name[0] == '.' && verb < COUNT_OF(names); verb++)
        if (!strcmp(name, names[verb]))
            return verb;
    return VERB_NONE;
}

struct attempt *attempt_named(struct folder *folder, const char *name)
{
    HOLD(&folder->object.catalog->lock);
    struct object *attempt = object_named(&folder->attempts, name);
    return attempt ? object_hold(attempt) : NULL;
}

bool block_name_partition(const struct map *map, const char *name, uint32_t *partition)
{
    uint64_t number;
    const char *extension;
    if (!name_is_partition(name, &number, &extension) || number > PARTITION_MAX ||
        (name[0] == '0' && extension != name + 1))
        return false;
    *partition = number;
    if (map->row.blocks)
        return !strcmp(extension, map->row.extension);
    HOLD(&map->object.catalog->lock);
    const struct folder *shuffle = parent_folder(map);
    return !shuffle->extension_users || !strcmp(extension, shuffle->extension);
}
