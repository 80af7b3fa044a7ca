/* The store's record of what exists, in SQLite. It is read whole at mount and written on each
 * change; no read or write of a block touches it.
 *
 * A transaction reaches the write-ahead log without a sync, so it survives the daemon at once, and
 * the machine after the next meta_sync. Threads share those syncs, and hold no lock during one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { META_FORMAT = 1, META_SALT_SIZE = 16 };

struct blob {
    const void *bytes;
    size_t size;
};

struct owner {
    int64_t uid, gid, mode, modified;
};

struct store_row {
    struct blob salt;
    int64_t key_check;
};

struct folder_row {
    int64_t id, parent, kind;
    const char *name, *config;
    int64_t frozen, was_complete, released;
    struct blob header; /* a shuffle's, encrypted if the store is */
    int64_t used_until; /* no later than this was an application last used */
    struct owner owner;
};

struct attempt_row {
    int64_t id; /* also its log's */
    int64_t folder, map;
    const char *name, *config;
    int64_t lost;
    struct owner owner;
};

struct slice_row {
    int64_t attempt, number;
    int64_t log_size, log_stored;
    struct blob frames, files;
};

/* With no log, the row says only that the map was released, and what its bytes were. */
struct map_row {
    int64_t folder, number;
    const char *name; /* of a block outside a shuffle, else NULL */
    int64_t digest;
    int64_t log, compression, log_size, log_stored, table_checksum;
    int64_t index_at, blocks, checksums;
    int64_t header_digest; /* 0 if it had no header */
    int64_t bytes, stored_bytes, partitions;
    const char *extension, *tag;
    int64_t executor; /* a folder, or 0 */
    int64_t synced;
    int64_t block_uid, block_gid;
    struct owner owner;
};

struct block_row {
    int64_t partition, size;
};

struct removal_row {
    int64_t folder, map;
    struct block_row block;
};

struct meta;

/* Opens or creates meta.db in `folder`, which is open as `descriptor`. A store that is refused is
 * left untouched. `accept` sees the store's row first, or NULL for a new store, in which case it
 * fills `fresh`. */
struct meta_opening {
    const char *folder;
    int descriptor;
    bool read_only, may_create;
    int (*accept)(void *context, const struct store_row *found, struct store_row *fresh);
    void *context;
};

int meta_open(const struct meta_opening *opening, struct meta **meta);
void meta_close(struct meta *meta);
/* Checks the whole database's structure. */
int meta_check(struct meta *meta);

/* The changes between a begin and its end are made together or not at all. The end reports the
 * first failure. */
void meta_begin(struct meta *meta);
int meta_end(struct meta *meta);

void meta_put_folder(struct meta *meta, const struct folder_row *row);
void meta_put_attempt(struct meta *meta, const struct attempt_row *row);
void meta_drop_attempt(struct meta *meta, int64_t id);
void meta_put_slice(struct meta *meta, const struct slice_row *row);
void meta_drop_slices(struct meta *meta, int64_t attempt, int64_t from);
void meta_drop_orphan_slices(struct meta *meta);
void meta_put_map(struct meta *meta, const struct map_row *row);
void meta_drop_map(struct meta *meta, int64_t folder, int64_t number);
/* `sizes` is a JSON object keyed by partition: each size, or [size, stored size]. */
void meta_put_blocks(struct meta *meta, int64_t log, const char *sizes);
void meta_drop_blocks(struct meta *meta, int64_t log);
void meta_remove_block(struct meta *meta, int64_t log, struct block_row block);

/* Makes every transaction that has ended durable. */
int meta_sync(struct meta *meta);

/* Deletes some of the rows under released folders. Returns 1 while there may be more. */
int meta_purge_some(struct meta *meta);

/* These call `visit` with each row, which lasts only for the call, and stop at its first failure.
 * Folders come parents first, slices and blocks in order. `visit` may not call back in. */
typedef int meta_visitor(void *context, const void *row);

int meta_each_folder(struct meta *meta, meta_visitor *visit, void *context);
int meta_each_map(struct meta *meta, meta_visitor *visit, void *context);
int meta_each_removal(struct meta *meta, meta_visitor *visit, void *context);
int meta_each_attempt(struct meta *meta, meta_visitor *visit, void *context);
int meta_each_slice(struct meta *meta, int64_t attempt, meta_visitor *visit, void *context);
int meta_each_block(struct meta *meta, int64_t log, meta_visitor *visit, void *context);
