/* An attempt at a map: its map output writer.
 *
 *              a write fails, a restart, attempt_ttl
 *   mkdir -> open ------------------------------------> failed --- another wins ---> lost
 *            |  ^ <-------------- .rollback -------------- |                           |
 *            |  '- .checkpoint, .rollback, a refused commit |                           |
 *            +--- .commit ---> gone, and a map is there     |                           |
 *            '--- .abort ----> gone <-----------------------'---------------------------'
 *
 * - It is in the catalog's open_attempts exactly while it is open; in .blocks, until it is gone.
 * - While it is open, each extent of its files lies in its log.
 * - Once it has failed, only its checkpoints mean anything. The janitor then "sheds" it: gives
 *   back its memory and the disk space after the last checkpoint, or all of it if it lost.
 * - Whoever takes its lock checks afterwards that it is still open. */
#pragma once

#include "fs/datafile/datafile.h"
#include "fs/shuffle/folder.h"
#include "fs/shuffle/in_place.h"

struct file;

struct attempt {
    struct object object;
    int64_t row;       /* also its log's id */
    struct slot *slot; /* NULL in .blocks */
    const char *tag;   /* in its name; NULL if it is written in place */
    struct settings settings;
    _Atomic int open_files;
    _Atomic int64_t used_at;

    /* Saved state, which only the holder of its own lock changes: */
    char *config, *executor;
    int64_t partitions;
    bool committing;

    /* Protected by the catalog's lock: */
    _Atomic int failure; /* what a commit would give, as a negative errno; -EEXIST if it lost */
    char *cause, *last_refusal;
    int64_t charged, kept; /* against the quota: now, and if it fails */
    bool is_listed_open, is_queued;
    TAILQ_ENTRY(attempt) in_slot, in_open, to_shed;

    pthread_mutex_t lock; /* protects the rest, and its files */
    pthread_cond_t writer_left;
    struct datafile *log;      /* NULL once it has lost or been aborted */
    struct object_names files; /* held */
    size_t file_count;
    int writers;
    struct in_place in_place;
    bool published;
    struct datafile *doubtful_log;     /* held: see commit_retract */
    bool forgot_files, recalled_files; /* after a restart, until a rollback */
    /* Slices: */
    int64_t checkpoints;
    uint64_t replays;
    struct datafile_mark checkpoint;
    uint32_t last_key;
    TAILQ_HEAD(, file) changed_files;
    struct buffer deleted_keys;
};

/* Keeps an attempt and its application from being idle to the end of the enclosing block. */
#define IN_USE(attempt)                                                                            \
    __attribute__((cleanup(attempt_end_use), unused)) struct attempt *in_use =                     \
        attempt_begin_use(attempt)

struct attempt *attempt_begin_use(struct attempt *attempt);
void attempt_end_use(struct attempt **attempt);

/* Starts one in a shuffle or in .blocks, and returns it held. */
int attempt_begin(struct folder *folder, const char *name, struct owner owner,
                  struct attempt **begun);
/* Makes a failed one in memory alone, for a row that exists. */
int attempt_restore(struct folder *shuffle, const struct attempt_row *row, struct attempt **made);
int attempt_abort(struct attempt *attempt);

/* Fails it, with this thread's last sentence as the cause, and returns `error`. The first cause
 * stands, unless the attempt now loses. Takes the catalog's lock. */
int attempt_fail(struct attempt *attempt, int error);
/* 0 if it is open; else what opening a file gives, or what a commit gives. */
int attempt_check(struct attempt *attempt);
int attempt_check_verb(struct attempt *attempt);
/* Keeps this thread's last sentence for its .status. */
void attempt_note_refusal(struct attempt *attempt);

/* Its lock is held for these. */
/* Waits briefly for files that were just closed. `file` is NULL for all of them. */
int attempt_await_writers(struct attempt *attempt, const struct file *file);
/* The same for a commit or a checkpoint, which need it open before and after. */
int attempt_await_rest(struct attempt *attempt);
/* Sets what it counts against the quota; and, at a checkpoint, what it will count if it fails. */
int attempt_charge(struct attempt *attempt, int64_t bytes);
void attempt_keep(struct attempt *attempt, int64_t bytes);
int attempt_reopen(struct attempt *attempt);
/* To be tried again later if it fails. */
int attempt_shed(struct attempt *attempt);
void attempt_drop_files(struct attempt *attempt);
size_t attempt_memory(struct attempt *attempt);

/* The catalog's change lock is held for these. */
struct attempt_row attempt_row_of(const struct attempt *attempt);
int attempt_save(struct attempt *attempt, const struct attempt_row *row);
/* Takes its name away, in memory, and leaves the rest to the janitor. */
void attempt_detach(struct attempt *attempt);
/* The same with the catalog's lock held too, for one that needs no shedding. */
void attempt_unlink(struct attempt *attempt);
