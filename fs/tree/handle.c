/* Open files and folders. */
#include "fs/tree/handle.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/metrics.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/waiter.h"
#include "fs/tree/config_writer.h"
#include "fs/tree/listing.h"

struct handle {
    struct place place;
    int flags;
    uid_t opener;
    bool is_verb;
    bool is_large; /* see HANDLE_LARGE */
    bool is_use;   /* it keeps its application and attempt from being idle */
    /* What it has open, if anything: */
    struct file *file;
    struct map *map; /* in use */
    struct block block;
    struct view *view;
    struct waiter *waiter;
    struct config_writer *config;
    struct listing *listing;       /* the kernel sends one request at a time for it */
    struct open_count *open_count; /* that it is in, if it came from an open */
    LIST_ENTRY(handle) in_tree;
};

static int new_handle(struct tree *tree, int flags, struct handle **made)
{
    struct handle *handle = *made = calloc(1, sizeof *handle);
    if (!handle)
        return out_of_memory();
    handle->place.tree = tree;
    handle->flags = flags;
    HOLD(&tree->handles_lock);
    LIST_INSERT_HEAD(&tree->handles, handle, in_tree);
    return 0;
}

static int finish_open(struct handle *handle, bool is_use, int error)
{
    handle->is_use = is_use && !error;
    if (handle->is_use)
        folder_note_use(handle->place.object, 1);
    if (error)
        handle_close(handle);
    return error;
}

static int open_file(struct handle *handle)
{
    struct file *file = (struct file *)handle->place.object;
    int error = file_open(file, handle->flags);
    handle->file = error ? NULL : file;
    handle->is_large = attempt_of(file)->settings.direct_io &&
                       (handle->flags & O_ACCMODE) == O_WRONLY &&
                       (!file_is_control(file->object.name) || !strcmp(file->object.name, ".data"));
    return error;
}

int handle_open_file(struct tree *tree, const struct caller *caller, struct file *file, int flags,
                     struct handle **opened)
{
    (void)caller;
    int error = new_handle(tree, flags, opened);
    if (error)
        return error;
    (*opened)->place.kind = PLACE_OBJECT;
    (*opened)->place.object = object_hold(file);
    return finish_open(*opened, true, open_file(*opened));
}

int handle_open_verb(struct tree *tree, struct handle **opened)
{
    int error = new_handle(tree, O_WRONLY, opened);
    if (error)
        return error;
    (*opened)->is_verb = true;
    tree->open_verbs++;
    return 0;
}

static bool wants_change(const struct handle *handle)
{
    return (handle->flags & O_ACCMODE) != O_RDONLY || (handle->flags & O_TRUNC);
}

/* The page cache reads a small file with one request, and knows where it ends without another. */
static bool is_large_to_read(struct folder *folder, uint64_t size)
{
    if (size <= LARGE_TRANSFER)
        return false;
    HOLD(&folder->object.catalog->lock);
    return folder->settings.direct_io;
}

static int open_block(struct handle *handle)
{
    struct map *map = (struct map *)handle->place.object;
    uint32_t partition = handle->place.partition;
    handle->map = map_use(map) ? map : NULL;
    int found = place_find_block(map, partition, &handle->block);
    bool is_removed = !object_alive(map) || map_block_is_removed(map, partition);
    /* Unless its name may be cached, a removed block is reached only through /dev/fd. */
    if (is_removed && (!handle->map || clock_now() < map->object.cached_until + CACHE_MARGIN))
        return -ESTALE;
    if (found < 0)
        return found;
    if (wants_change(handle))
        return refuse(EPERM, "a committed block never changes; remove it to write it again");
    handle->is_large = is_large_to_read(parent_folder(map), handle->block.size);
    return view_check_block(map, &handle->block, &(struct caller){0});
}

static int open_generated(struct handle *handle, const struct caller *caller)
{
    const struct generated *generated = handle->place.generated;
    struct object *object = handle->place.object;
    /* An attempt's number may have passed to its map since the lookup. */
    if (!object || (generated->kind == GENERATED_CONFIG && object->kind == OBJECT_MAP))
        return -ESTALE;
    if (wants_change(handle))
        return generated->kind == GENERATED_CONFIG
                   ? config_writer_open(object, &handle->config)
                   : refuse(EPERM, "the daemon makes this file; it can only be read");
    if (generated->kind == GENERATED_REFUSAL)
        return refuse(-generated->error, "%s", generated->text.data);
    if (generated->kind == GENERATED_WAIT)
        return waiter_open((struct folder *)object, &handle->waiter);
    if (generated->kind != GENERATED_VIEW)
        return 0;
    int error = view_open((struct folder *)object, &generated->request, caller, &handle->view);
    if (error)
        return error;
    handle->is_large = is_large_to_read((struct folder *)object, view_size(handle->view));
    return view_stamp(handle->view) == generated->stamp ? 0 : -ESTALE;
}

static void count_open(struct handle *handle, node_id node)
{
    handle->open_count =
        &handle->place.tree->open_counts[XXH3_64bits(&node, sizeof node) % OPEN_COUNTS];
    HOLD(&handle->open_count->lock);
    handle->open_count->handles++;
}

int tree_open(struct tree *tree, const struct caller *caller, node_id node, int flags,
              struct handle **opened)
{
    int error = new_handle(tree, flags, opened);
    if (error && (flags & O_ACCMODE) != O_RDONLY)
        tree_fail_attempt(tree, node, error);
    if (error)
        return error;
    struct handle *handle = *opened;
    const struct place *place = &handle->place;
    handle->opener = caller->uid;
    count_open(handle, node);
    if ((error = place_find(tree, node, &handle->place)))
        return finish_open(handle, false, error);
    if (place->kind == PLACE_BLOCK)
        return finish_open(handle, true, open_block(handle));
    if (place->generated)
        return finish_open(handle, place->generated->kind != GENERATED_STATUS,
                           open_generated(handle, caller));
    error = -ESTALE;
    if (place_is(place, OBJECT_FILE)) {
        HOLD(&attempt_of((struct file *)place->object)->lock);
        error = open_file(handle);
    }
    return finish_open(handle, true, error);
}

int tree_open_folder(struct tree *tree, node_id node, struct handle **opened)
{
    int error = new_handle(tree, O_RDONLY, opened);
    return error ?: finish_open(*opened, false, place_find(tree, node, &(*opened)->place));
}

enum handle_style handle_style(const struct handle *handle)
{
    if (handle->is_verb)
        return HANDLE_VERB;
    if (handle->waiter)
        return HANDLE_STREAM;
    if (handle->config)
        return HANDLE_DIRECT;
    return handle->is_large ? HANDLE_LARGE : HANDLE_CACHED;
}

static size_t clamp(uint64_t total, uint64_t offset, size_t size)
{
    return offset < total ? MIN(size, total - offset) : 0;
}

static ssize_t read_committed(struct handle *handle, uint64_t offset, size_t size, char *into)
{
    if (handle->view)
        return view_read(handle->view, offset, size, into);
    size = clamp(handle->block.size, offset, size);
    int error = size ? block_read(handle->map->log, &handle->block, offset, size, into) : 0;
    return error ? error : (ssize_t)size;
}

ssize_t handle_read(struct handle *handle, uint64_t offset, size_t size, char *into)
{
    if (handle->view || handle->place.kind == PLACE_BLOCK) {
        ssize_t got = read_committed(handle, offset, size, into);
        metrics_add(&metrics.read_bytes, MAX(got, 0));
        return got;
    }
    if (handle->waiter)
        return waiter_read(handle->waiter, size, into);
    if (handle->file) {
        HOLD(&attempt_of(handle->file)->lock);
        return file_read(handle->file, offset, size, into);
    }
    const struct generated *generated = handle->place.generated;
    size = generated ? clamp(generated->text.size, offset, size) : 0;
    if (size)
        memcpy(into, generated->text.data + offset, size);
    return size;
}

uint64_t handle_fixed_size(const struct handle *handle)
{
    if (handle->place.kind == PLACE_BLOCK)
        return handle->block.size;
    return handle->place.generated ? handle->place.generated->entry.attributes.st_size : 0;
}

void handle_offer_bytes(struct handle *handle, char room[LARGE_TRANSFER],
                        void (*take)(void *context, node_id node, char *bytes, size_t size),
                        void *context)
{
    struct open_count *count = handle->open_count;
    uint64_t size = handle_style(handle) == HANDLE_CACHED ? handle_fixed_size(handle) : 0;
    node_id node = handle->place.node;
    if (!size || size > LARGE_TRANSFER || (handle->flags & O_DIRECT) || count->handles > 1 ||
        atomic_exchange(&count->offered, node) == node)
        return;
    /* A failure is left for the program's own read to meet. */
    if (handle_read(handle, 0, size, room) != (ssize_t)size)
        return;
    HOLD(&count->lock);
    if (count->handles == 1)
        take(context, node, room, size);
}

int handle_write(struct handle *handle, uint64_t offset, const char *bytes, size_t size)
{
    if (handle->config)
        return config_writer_write(handle->config, bytes, size);
    if (!handle->file)
        return handle->is_verb ? 0 : -EBADF;
    HOLD(&attempt_of(handle->file)->lock);
    return file_write(handle->file, offset, bytes, size);
}

int handle_extend(struct handle *handle, uint64_t size)
{
    if (!handle->file)
        return -EOPNOTSUPP;
    HOLD(&attempt_of(handle->file)->lock);
    return file_truncate(handle->file, MAX(size, handle->file->size));
}

int handle_flush(struct handle *handle)
{
    if (handle->config)
        return config_writer_check(handle->config);
    bool is_writing = handle->file && (handle->flags & O_ACCMODE) != O_RDONLY;
    return is_writing ? attempt_check(attempt_of(handle->file)) : 0;
}

bool handle_has_unended_line(struct handle *handle)
{
    return handle->config && config_writer_has_unended_line(handle->config);
}

int handle_list(struct handle *handle, uint64_t place, struct listed *listed)
{
    bool is_first = !handle->listing;
    if (is_first && !(handle->listing = calloc(1, sizeof *handle->listing)))
        return out_of_memory();
    if (is_first || !place) {
        /* An attempt's folder may have become its map's since it was opened. */
        AUTO_PLACE folder;
        int error = place_find(handle->place.tree, handle->place.node, &folder)
                        ?: listing_take(&folder, handle->listing);
        if (error) {
            listing_free(handle->listing);
            free(handle->listing);
            handle->listing = NULL;
            return error;
        }
    }
    return listing_get(handle->listing, place, listed);
}

void handle_close(struct handle *handle)
{
    if (handle->open_count)
        handle->open_count->handles--;
    if (handle->is_use)
        folder_note_use(handle->place.object, -1);
    if (handle->file) {
        HOLD(&attempt_of(handle->file)->lock);
        file_close(handle->file, handle->flags);
    }
    if (handle->map)
        map_unuse(handle->map);
    if (handle->waiter)
        waiter_close(handle->waiter);
    if (handle->listing)
        listing_free(handle->listing);
    free(handle->listing);
    handle->place.tree->open_verbs -= handle->is_verb;
    view_close(handle->view);
    int error = config_writer_close(handle->config);
    if (error)
        tree_note_refusal(handle->place.tree, &(struct caller){.uid = handle->opener},
                          handle->place.node, NULL, error);
    place_drop(&handle->place);
    {
        HOLD(&handle->place.tree->handles_lock);
        LIST_REMOVE(handle, in_tree);
    }
    free(handle);
}
