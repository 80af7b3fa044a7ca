#include "fs/shuffle/recovery.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/slice.h"

/* No other thread runs yet, so no lock is needed. */
struct loading {
    struct catalog *catalog;
    struct buffer folders;    /* struct known_folder, by row */
    struct buffer files;      /* uint64_t ids in data/, in order; IS_WANTED once a row needs one */
    struct buffer attempts;   /* struct attempt * */
    struct buffer stale_rows; /* int64_t attempts that a map has taken the name of */
};

#define IS_WANTED (UINT64_C(1) << 63)

struct known_folder {
    int64_t row;
    struct folder *folder; /* NULL if it was released, and is still to be purged */
};

static int inconsistent(void)
{
    return refuse(EIO, "meta.db is damaged (its rows do not fit together); restore it, or start a "
                       "new store");
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left & ~IS_WANTED, *(const uint64_t *)right & ~IS_WANTED);
}

static void *search(const struct buffer *items, size_t item_size, uint64_t id)
{
    return items->size ? bsearch(&id, items->data, items->size / item_size, item_size, compare_ids)
                       : NULL;
}

static int find_folder(struct loading *loading, int64_t row, struct folder **folder)
{
    struct known_folder *known = search(&loading->folders, sizeof *known, row);
    *folder = known ? known->folder : NULL;
    return known ? 0 : inconsistent();
}

/* Returns whether the file is there. */
static bool want_file(struct loading *loading, uint64_t id)
{
    uint64_t *file = search(&loading->files, sizeof id, id);
    if (file)
        *file |= IS_WANTED;
    return file;
}

static int load_folder(void *context, const struct folder_row *row)
{
    struct loading *loading = context;
    struct known_folder known = {row->id, NULL};
    struct folder *parent = NULL;
    bool is_root = row->kind == OBJECT_ROOT;
    if (is_root != !loading->folders.size || row->kind > OBJECT_BLOCKS)
        return inconsistent();
    int error = is_root ? 0 : find_folder(loading, row->parent, &parent);
    if (!error && !row->released && (is_root || parent))
        error = folder_restore(loading->catalog, parent, row, &known.folder);
    loading->catalog->last_folder_row = row->id;
    return error ?: buffer_append(&loading->folders, &known, sizeof known);
}

static int load_folders(struct loading *loading)
{
    struct catalog *catalog = loading->catalog;
    int error = meta_each_folder(catalog->meta, load_folder, loading);
    if (error)
        return error;
    if (!catalog->root) {
        struct folder_row root = {
            .id = 1, .name = "", .owner = {geteuid(), getegid(), 0755, clock_file_time()}};
        error = load_folder(loading, &root);
        return error || catalog->read_only ? error : folder_save(catalog->root, &root);
    }
    struct object *app;
    RB_FOREACH(app, object_names, &catalog->root->children)
        if (!((struct folder *)app)->blocks)
            return inconsistent();
    return 0;
}

static int load_map(void *context, const struct map_row *row)
{
    struct loading *loading = context;
    struct catalog *catalog = loading->catalog;
    struct folder *folder;
    struct slot *slot;
    datafile_note_id(&catalog->data, row->datafile);
    int error = find_folder(loading, row->folder, &folder);
    if (error || !folder || (error = folder_add_slot(folder, row->number, row->name, &slot)))
        return error;
    slot->digest = row->digest;
    slot->digest_format = row->digest_format;
    if (!row->datafile) {
        if (!folder->extension_users && *row->extension)
            snprintf(folder->extension, sizeof folder->extension, "%s", row->extension);
        return 0;
    }
    if (slot->map)
        return inconsistent();
    struct datafile *log = datafile_new((struct datafile_options){.context = &catalog->data,
                                                                  .volume = catalog->volume,
                                                                  .id = row->datafile,
                                                                  .compression = row->compression});
    AUTO_DROP struct map *map = log ? map_new(folder, row, log) : NULL;
    if (!map)
        return out_of_memory();
    datafile_adopt_sealed(log, (struct datafile_mark){row->data_size, row->data_stored},
                          row->table_checksum);
    map->is_cold = true;
    map_count_format(folder, row, 1);
    map_attach(map, slot);
    want_file(loading, row->datafile);
    return 0;
}

static int load_removal(void *context, const struct removal_row *row)
{
    struct folder *folder;
    int error = find_folder(context, row->folder, &folder);
    struct slot *slot = folder ? folder_slot(folder, row->map, NULL) : NULL;
    return slot && slot->map ? map_note_removed_block(slot->map, row->block) : error;
}

static int load_attempt(void *context, const struct attempt_row *row)
{
    struct loading *loading = context;
    struct folder *shuffle;
    datafile_note_id(&loading->catalog->data, row->id);
    int error = find_folder(loading, row->folder, &shuffle);
    if (error || !shuffle)
        return error;
    struct slot *slot = folder_slot(shuffle, row->map, NULL);
    if (slot && slot->map &&
        (slot->map->row.datafile == row->id || !strcmp(slot->map->object.name, row->name)))
        return buffer_append(&loading->stale_rows, &row->id, sizeof row->id);
    struct attempt *attempt;
    if ((error = attempt_restore(shuffle, row, &attempt)))
        return error;
    if (want_file(loading, row->id))
        datafile_adopt(attempt->log);
    if (row->lost) {
        datafile_discard(attempt->log);
        attempt->log = NULL;
    }
    return buffer_append(&loading->attempts, &attempt, sizeof(struct attempt *));
}

static void withdraw(struct map *map)
{
    struct meta *meta = map->object.catalog->meta;
    error_set("it was committed with durability=process, and had not all reached the disk when the "
              "machine stopped, so it was withdrawn; run it again");
    catalog_note_failure(&map->object, -ENODATA);
    meta_begin(meta);
    map_save_release(map);
    /* On a full or read-only store the row stays, for the next mount to find again. */
    if (meta_end(meta) && !map->row.name)
        map_unlink(map, folder_slot(parent_folder(map), map->row.number, NULL), false);
    else
        map_detach(map);
}

/* After a machine crash, a map that did not wait for the disk may be only partly on it. */
static int withdraw_torn_maps(struct catalog *catalog)
{
    struct map *map, *next;
    TAILQ_FOREACH_SAFE(map, &catalog->unsynced_maps, in_unsynced, next) {
        int error = datafile_verify(map->log, &(uint64_t){0});
        if (error == -ENOMEM)
            return error;
        if (error == -EUCLEAN) {
            withdraw(map);
        } else if (error) {
            /* It stays marked, and what cannot be read of it gives EIO. */
            catalog_note_failure(&map->object, error);
            map_note_synced(map);
        }
    }
    return 0;
}

/* A file that no row needs is from an attempt whose row was lost, or a removal that was cut short.
 * That can be believed only of a sound meta.db. */
static int sweep_strays(struct loading *loading)
{
    struct catalog *catalog = loading->catalog;
    bool is_checked = false;
    BUFFER_FOREACH(uint64_t, id, &loading->files) {
        if (*id & IS_WANTED)
            continue;
        int error = is_checked ? 0 : meta_check(catalog->meta);
        struct datafile *log =
            error ? NULL
                  : datafile_new((struct datafile_options){
                        .context = &catalog->data, .volume = catalog->volume, .id = *id});
        if (!log)
            return error ?: out_of_memory();
        is_checked = true;
        datafile_adopt(log);
        datafile_discard(log);
    }
    return 0;
}

static void drop_stale_rows(struct loading *loading)
{
    struct meta *meta = loading->catalog->meta;
    meta_begin(meta);
    BUFFER_FOREACH(int64_t, id, &loading->stale_rows)
        meta_drop_attempt(meta, *id);
    meta_drop_orphan_slices(meta);
    /* They do no harm, and a full disk must not stop the mount. */
    meta_end(meta);
}

static int load(struct loading *loading)
{
    struct catalog *catalog = loading->catalog;
    struct meta *meta = catalog->meta;
    int error = volume_list(catalog->volume, &loading->files);
    size_t count = BUFFER_COUNT(&loading->files, uint64_t);
    if (!error && count) {
        qsort(loading->files.data, count, sizeof(uint64_t), compare_ids);
        datafile_note_id(&catalog->data, BUFFER_ITEMS(&loading->files, uint64_t)[count - 1]);
    }
    error = error ?: load_folders(loading) ?: meta_each_map(meta, load_map, loading) ?:
            meta_each_removal(meta, load_removal, loading) ?:
            meta_each_attempt(meta, load_attempt, loading) ?: sweep_strays(loading) ?:
            withdraw_torn_maps(catalog);
    BUFFER_FOREACH(struct attempt *, attempt, &loading->attempts)
        error = error ?: slice_restore(*attempt);
    if (!error && !catalog->read_only)
        drop_stale_rows(loading);
    return error;
}

int recovery_load(struct catalog *catalog)
{
    struct loading loading = {.catalog = catalog};
    int error = load(&loading);
    buffer_free(&loading.folders);
    buffer_free(&loading.files);
    buffer_free(&loading.attempts);
    buffer_free(&loading.stale_rows);
    return error;
}
