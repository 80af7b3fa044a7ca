#include "fs/shuffle/folder.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/shuffle/attempt.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/janitor.h"
#include "fs/shuffle/totals.h"

#define SHORTEST_LEASE (NANOSECONDS / 10)
#define LONGEST_LEASE (3600 * NANOSECONDS)

static int compare_slots(const struct slot *left, const struct slot *right)
{
    return left->name ? strcmp(left->name, right->name) : COMPARE(left->number, right->number);
}

RB_GENERATE(slots, slot, by_number, compare_slots)

struct folder *app_of(const void *held)
{
    const struct object *object = held;
    while (object && object->kind != OBJECT_APP)
        object = object->parent;
    return (struct folder *)object;
}

static void destroy(struct object *object)
{
    struct folder *folder = (struct folder *)object;
    while (!RB_EMPTY(&folder->slots))
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the root has changed */
        folder_remove_slot(folder, RB_ROOT(&folder->slots));
    totals_clear(folder);
    buffer_free(&folder->announcements);
    buffer_free(&folder->header);
    free(folder->config);
}

static int new_folder(struct catalog *catalog, struct folder *parent, const struct folder_row *row,
                      struct folder **made)
{
    struct folder *folder = *made = object_new(catalog, (struct object *)parent, row->kind,
                                               sizeof *folder, row->name, row->owner);
    if (!folder)
        return out_of_memory();
    folder->object.destroy = destroy;
    folder->row = row->id;
    folder->frozen = row->frozen;
    folder->was_complete = folder->is_completion_saved = row->was_complete;
    folder->used_until = row->used_until;
    folder->used_at = MIN(row->used_until, clock_now());
    pthread_mutex_init(&folder->totals_lock, NULL);
    TAILQ_INIT(&folder->waiters);
    folder->is_header_saved = true;
    if ((row->config && !(folder->config = strdup(row->config))) ||
        (row->header.size && buffer_append(&folder->header, row->header.bytes, row->header.size)))
        return out_of_memory();
    return configure_settings(folder, &folder->settings);
}

static struct object_names *names_for(struct folder *parent, enum object_kind kind)
{
    return kind == OBJECT_EXECUTOR ? &parent->executors : &parent->children;
}

/* The catalog's lock is held. */
static void link_folder(struct folder *folder)
{
    enum object_kind kind = folder->object.kind;
    struct folder *parent = parent_folder(folder);
    object_hold(folder);
    if (!parent) {
        folder->object.catalog->root = folder;
        return;
    }
    folder_note_change(parent, folder->object.owner.modified);
    if (kind == OBJECT_BLOCKS)
        parent->blocks = folder;
    else
        RB_INSERT(object_names, names_for(parent, kind), &folder->object);
    folder_account(folder, (struct usage){.applications = kind == OBJECT_APP,
                                          .shuffles = kind == OBJECT_SHUFFLE,
                                          .executors = kind == OBJECT_EXECUTOR});
}

int folder_restore(struct catalog *catalog, struct folder *parent, const struct folder_row *row,
                   struct folder **made)
{
    AUTO_DROP struct folder *folder = NULL;
    int error = new_folder(catalog, parent, row, &folder);
    if (!error)
        link_folder(*made = folder);
    return error;
}

static int check_name(const char *name)
{
    if (name[0] == '.')
        return refuse(EINVAL, "names that start with a dot are kept for control files; choose "
                              "another");
    return 0;
}

int folder_make(struct folder *parent, enum object_kind kind, const char *name, struct owner owner,
                struct folder **made)
{
    struct catalog *catalog = parent->object.catalog;
    HOLD(&catalog->change);
    int error = object_check(parent) ?: check_name(name);
    if (error || (error = volume_check_room(catalog->volume, 1)))
        return error;
    if (object_named(names_for(parent, kind), name))
        return -EEXIST;
    struct folder_row row = {.id = ++catalog->last_folder_row,
                             .parent = parent->row,
                             .kind = kind,
                             .name = name,
                             .used_until = clock_now() + folder_lease(&parent->settings),
                             .owner = owner};
    AUTO_DROP struct folder *folder = NULL;
    AUTO_DROP struct folder *blocks = NULL;
    if ((error = new_folder(catalog, parent, &row, &folder)))
        return error;
    struct folder_row blocks_row = {.parent = row.id, .kind = OBJECT_BLOCKS, .name = BLOCKS_FOLDER};
    if (kind == OBJECT_APP) {
        blocks_row.id = ++catalog->last_folder_row;
        if ((error = new_folder(catalog, folder, &blocks_row, &blocks)))
            return error;
    }
    meta_begin(catalog->meta);
    meta_put_folder(catalog->meta, &row);
    if (blocks)
        meta_put_folder(catalog->meta, &blocks_row);
    if ((error = meta_end(catalog->meta)))
        return error;
    HOLD(&catalog->lock);
    link_folder(folder);
    if (blocks)
        link_folder(blocks);
    if (kind == OBJECT_APP && folder->settings.ttl != UNSET)
        janitor_set_timer(catalog, 0);
    folder_note_use(&folder->object, 0);
    *made = object_hold(folder);
    return 0;
}

struct folder *folder_find(struct folder *parent, enum object_kind kind, const char *name)
{
    HOLD(&parent->object.catalog->lock);
    if (!object_alive(parent))
        return NULL;
    struct object *found = kind == OBJECT_BLOCKS ? &parent->blocks->object
                                                 : object_named(names_for(parent, kind), name);
    return found ? object_hold(found) : NULL;
}

struct folder_row folder_row_of(const struct folder *folder)
{
    return (struct folder_row){.id = folder->row,
                               .parent = folder->object.parent ? parent_folder(folder)->row : 0,
                               .kind = folder->object.kind,
                               .name = folder->object.name,
                               .config = folder->config,
                               .frozen = folder->frozen,
                               .was_complete = folder->was_complete,
                               .header = {folder->header.data, folder->header.size},
                               .used_until = folder->used_until,
                               .owner = folder->object.owner};
}

int folder_save(struct folder *folder, const struct folder_row *row)
{
    struct meta *meta = folder->object.catalog->meta;
    meta_begin(meta);
    meta_put_folder(meta, row);
    return meta_end(meta);
}

struct slot *folder_slot(struct folder *folder, uint64_t number, const char *name)
{
    return RB_FIND(slots, &folder->slots, (&(struct slot){.number = number, .name = name}));
}

int folder_add_slot(struct folder *folder, uint64_t number, const char *name, struct slot **slot)
{
    if ((*slot = folder_slot(folder, number, name)))
        return 0;
    size_t name_size = name ? strlen(name) + 1 : 0;
    struct slot *added = *slot = calloc(1, sizeof *added + name_size);
    if (!added)
        return out_of_memory();
    added->number = number;
    added->name = name ? memcpy(added + 1, name, name_size) : NULL;
    TAILQ_INIT(&added->attempts);
    HOLD(&folder->object.catalog->lock);
    RB_INSERT(slots, &folder->slots, added);
    return 0;
}

void folder_remove_slot(struct folder *folder, struct slot *slot)
{
    RB_REMOVE(slots, &folder->slots, slot);
    free(slot);
}

void folder_note_change(struct folder *folder, int64_t time)
{
    folder->object.owner.modified = MAX(folder->object.owner.modified, time);
}

bool folder_is_complete(const struct folder *folder)
{
    return folder->object.kind == OBJECT_SHUFFLE && folder->usage.maps == folder->settings.maps;
}

void folder_account(struct folder *folder, struct usage change)
{
    /* What a released folder held has already been taken off those above it. */
    for (; folder; folder = folder->object.gone ? NULL : parent_folder(folder)) {
        struct usage *usage = &folder->usage;
        usage->applications += change.applications;
        usage->shuffles += change.shuffles;
        usage->executors += change.executors;
        usage->maps += change.maps;
        if (change.maps)
            folder->map_count = usage->maps;
        usage->attempts += change.attempts;
        usage->blocks += change.blocks;
        usage->removed_blocks += change.removed_blocks;
        usage->bytes += change.bytes;
        usage->stored_bytes += change.stored_bytes;
        usage->attempt_bytes += change.attempt_bytes;
    }
}

int64_t folder_lease(const struct settings *settings)
{
    return settings->ttl == UNSET ? LONGEST_LEASE
                                  : MIN(MAX(settings->ttl / 16, SHORTEST_LEASE), LONGEST_LEASE);
}

void folder_note_use(struct object *object, int opened)
{
    int64_t now = clock_now();
    if (object->kind == OBJECT_FILE)
        object = object->parent;
    if (object->kind == OBJECT_ATTEMPT) {
        ((struct attempt *)object)->used_at = now;
        ((struct attempt *)object)->open_files += opened;
    }
    struct folder *app = app_of(object);
    if (!app)
        return;
    app->used_at = now;
    app->open_files += opened;
    if (now > app->used_until)
        janitor_set_timer(object->catalog, 0);
    else if (opened > 0)
        janitor_set_timer(object->catalog, app->used_until);
}
