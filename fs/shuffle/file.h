/* A file in an attempt: a partition writer. The attempt's lock is held for everything here. */
#pragma once

#include "fs/datafile/checksum.h"
#include "fs/datafile/index.h"
#include "fs/shuffle/attempt.h"
#include "fs/shuffle/extents.h"

/* The one file of an attempt in .blocks. */
#define BLOCK_FILE "0"

struct file {
    struct object object;
    uint64_t size;
    struct extents extents;
    int writers;
    uint64_t replays; /* its attempt's, when it was made; after another, its extents mean nothing */
    /* Since the last checkpoint: */
    uint32_t key; /* names it in checkpoints, whatever it is renamed to; 0 before its first */
    bool changed;
    uint64_t written_from, shrunk_to;
    TAILQ_ENTRY(file) in_changed;
};

static inline struct attempt *attempt_of(const struct file *file)
{
    return (struct attempt *)file->object.parent;
}

static inline struct file *file_named(struct attempt *attempt, const char *name)
{
    return (struct file *)object_named(&attempt->files, name);
}

/* .data, .index, .checksums, .header and .state: ordinary, but neither listed nor partitions. */
bool file_is_control(const char *name);
/* Whether it can be found by name before the commit. */
bool file_is_visible(const struct attempt *attempt, const char *name);

/* Makes one, held once and in no attempt's list. NULL if out of memory. */
struct file *file_new(struct attempt *attempt, const char *name, struct owner owner);
/* Puts it in its attempt, which takes over the caller's reference. */
void file_link(struct file *file);
void file_unlink(struct file *file);
void file_mark_changed(struct file *file);
/* A file is never set-user-ID or set-group-ID, so no write has to take that away. */
void file_set_owner(struct file *file, struct owner owner);

/* What programs do. A failure to create or write fails the attempt. */
int file_create(struct attempt *attempt, const char *name, struct owner owner, struct file **file);
int file_open(struct file *file, int flags);
void file_close(struct file *file, int flags);
int file_write(struct file *file, uint64_t offset, const char *bytes, size_t size);
ssize_t file_read(struct file *file, uint64_t offset, size_t size, char *into);
int file_truncate(struct file *file, uint64_t size);
int file_rename(struct file *file, const char *name);

/* Calls `visit` with each piece of a range in turn; `at` is its place in the log, or IN_HOLE. */
typedef int piece_visitor(void *context, uint64_t at, uint64_t size);
int file_each_piece(struct file *file, uint64_t offset, uint64_t size, piece_visitor *visit,
                    void *context);
/* The same with the bytes. */
typedef int bytes_visitor(void *context, const char *bytes, size_t size);
int file_scan(struct file *file, struct datafile_cursor *cursor, uint64_t offset, uint64_t size,
              bytes_visitor *visit, void *context);
/* Continues `sum` over a range. */
int file_checksum(struct file *file, struct datafile_cursor *cursor, uint64_t offset, uint64_t size,
                  enum checksum algorithm, uint32_t *sum);
/* Continues `sums` over a range. It reads only extents that were cut or rolled back. */
int file_sum_content(struct file *file, struct datafile_cursor *cursor, uint64_t offset,
                     uint64_t size, struct content_sums *sums);
