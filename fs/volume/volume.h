/* The disk store: the data/ folder, the descriptors of its files, and its free space. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/statvfs.h>

#include "fs/base/buffer.h"
#include "fs/base/containers.h"
#include "fs/base/shared_sync.h"
#include "fs/datafile/codec.h"

#define DEFAULT_RESERVE UINT64_MAX

/* A file in data/. There may be far more of them than descriptors, so each is open only while it
 * is pinned or recently used. */
struct volume_file {
    uint64_t id;
    bool exists;
    struct sync_ticket name_ticket; /* for the folder entry */
    /* Protected by the store's lock: */
    int descriptor, pins;
    bool opening, unsynced, closed_unsynced;
    TAILQ_ENTRY(volume_file) link; /* among the idle files while open and unpinned, or the trash */
};

TAILQ_HEAD(volume_file_list, volume_file);

struct volume {
    int folder;
    bool read_only;
    bool allocates_ahead; /* see volume_file_expect */
    uint64_t reserve;
    struct keys keys;
    struct cache *windows;
    struct shared_sync folder_sync;
    _Atomic uint64_t last_id;
    void (*on_trash)(void *context);
    void *context;

    pthread_mutex_t lock; /* protects the rest; no other lock is taken under it */
    pthread_cond_t unpinned;
    int open_files, open_limit;
    struct volume_file_list idle, trash;
};

/* `store` is the store's folder. It can be closed even if this fails. */
int volume_open(struct volume *disk, int store, bool read_only, uint64_t reserve);
void volume_close(struct volume *disk);

/* Appends the id (uint64_t) of each data file. */
int volume_list(struct volume *disk, struct buffer *ids);
/* The disk's size and free space, with the reserve taken off what is available. */
int volume_space(struct volume *disk, struct statvfs *space);
/* -ENOSPC if `size` more bytes would eat into the reserve. */
int volume_check_room(struct volume *disk, uint64_t size);

/* Ids are never used twice. */
uint64_t volume_new_id(struct volume *disk);
void volume_note_id(struct volume *disk, uint64_t id);

/* Deletes the files that were thrown away before the call, once `barrier` has succeeded. */
int volume_empty_trash(struct volume *disk, int (*barrier)(void *context));

#define DATA_FILE_NAME "%016llx"

/* Returns a descriptor that stays valid until the unpin. A thread pins one file at a time. */
int volume_file_pin(struct volume *disk, struct volume_file *file, bool to_write);
void volume_file_unpin(struct volume *disk, struct volume_file *file);
/* A hint that this range of a pinned file is about to be written and synced. */
void volume_file_expect(const struct volume *disk, const struct volume_file *file, uint64_t offset,
                        uint64_t size);
/* Makes the file's bytes and name durable. Sets `doubtful` if it was closed with unsynced bytes,
 * since the kernel may then have forgotten a failure to write them. */
int volume_file_sync(struct volume *disk, struct volume_file *file, bool *doubtful);
/* Deletes it at once. It can be made again. */
int volume_file_delete(struct volume *disk, struct volume_file *file);
/* Takes a file that starts a block from malloc, and frees it, after deleting it if `discard`. */
void volume_file_retire(struct volume *disk, struct volume_file *file, bool discard);
