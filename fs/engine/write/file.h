/* A file in a draft. The draft's lock is held for everything in this header. */
#pragma once

#include "fs/engine/write/draft.h"
#include "fs/engine/write/extents.h"

struct file {
    struct object object;
    uint64_t size;
    struct extents extents;
    int writers;
    uint64_t replays; /* This was its draft's count when the file was made. */
    uint32_t key;     /* It names the file in checkpoints, through renames; it is 0 before them. */
    /* These say what has happened since the last checkpoint. */
    bool is_changed;
    uint64_t written_from, shrunk_to;
    TAILQ_ENTRY(file) in_changed;
};

static inline struct draft *draft_of(const struct file *file)
{
    return (struct draft *)file->object.parent;
}

static inline struct file *draft_file(struct draft *draft, const char *name)
{
    ASSERT_LOCKED(&draft->lock);
    return object_child(&draft->object, OBJECT_FILE, name);
}

#define FOREACH_FILE(each, draft) FOREACH_CHILD(struct file, each, &(draft)->object, OBJECT_FILE)

/* Makes a file that is not yet among its draft's. Gives NULL if there is no memory. */
struct file *file_new(struct draft *draft, const char *name, struct owner owner);
void file_link(struct file *file);
void file_unlink(struct file *file);
void file_mark_changed(struct file *file);
void file_add_user(struct file *file, enum file_access access);
ssize_t file_read_locked(struct file *file, uint64_t offset, size_t size, char *into);

/* Calls `visit` with the bytes of an extent or a hole, or of a range of the file, in pieces. */
typedef int bytes_visitor(void *context, const char *bytes, size_t size);
int extent_scan(const struct extent *extent, struct datafile_cursor *cursor, bytes_visitor *visit,
                void *context);
int file_scan(struct file *file, struct datafile_cursor *cursor, uint64_t offset, uint64_t size,
              bytes_visitor *visit, void *context);

/* Waits briefly for the writers of `file`, or with NULL of any file, and then gives -EBUSY. It lets
 * the lock go meanwhile. */
int draft_await_writers(struct draft *draft, const struct file *file);
/* Does the same for a commit or a checkpoint, which need the draft open before and after. */
int draft_await_rest(struct draft *draft);
void draft_remove_files(struct draft *draft);
/* Frees what the files of a draft that is not open still hold. Their names stay while it is alive.
 */
void draft_empty_files(struct draft *draft);
