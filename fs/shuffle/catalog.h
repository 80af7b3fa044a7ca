/* The catalog: an open store, and everything in it, in memory.
 *
 * Locks, outermost first:
 *   a shuffle's totals_lock
 *   an attempt's lock    its files and its log; held across a whole commit
 *   catalog->change      held by whoever changes what is saved in meta.db, from checking the change
 *                        to making it in memory, but never across a sync
 *   catalog->lock        held briefly, and never across I/O
 *
 * Saved state (which things exist, their settings and owners, claims) is written with both of the
 * catalog's locks, so it can be read with either. It changes in meta.db first, so that a failure
 * leaves both as they were. */
#pragma once

#include "fs/datafile/datafile.h"
#include "fs/shuffle/object.h"

enum { REFUSALS_KEPT = 256 };

struct catalog_options {
    const char *path;
    bool create, read_only;
    int patience;         /* more seconds to wait for another daemon to let go of it */
    const char *key_file; /* or NULL */
    const char *config;   /* what applications inherit, as key=value lines; or NULL */
    uint64_t reserve;     /* or DEFAULT_RESERVE */
};

TAILQ_HEAD(attempt_list, attempt);

struct catalog {
    char *path, *config;
    int descriptor; /* of the store's folder, which it locks */
    bool read_only;
    struct volume *volume;
    struct datafile_context data;
    struct meta *meta;
    struct registry registry;
    struct folder *root;
    /* Called, under the lock, when a .wait may have more to say. */
    void (*on_progress)(void *context);
    void *progress_context;

    pthread_mutex_t change;
    pthread_cond_t claim_ended; /* with `change` */
    int64_t last_folder_row;

    pthread_mutex_t lock;
    struct attempt_list open_attempts, attempts_to_shed;
    int open_attempt_count;
    TAILQ_HEAD(, folder) folders_to_clear;
    TAILQ_HEAD(, map) unsynced_maps; /* oldest first */

    struct {
        pthread_t thread;
        bool running, has_rows_to_purge;
        pthread_mutex_t lock; /* protects the rest; a leaf */
        pthread_cond_t woken;
        _Atomic int64_t due, timers_due; /* can be read without it */
        bool stopping;
    } janitor;

    struct {
        pthread_mutex_t lock; /* a leaf */
        char *lines[REFUSALS_KEPT];
        uid_t users[REFUSALS_KEPT]; /* whom each line is for */
        size_t count;
    } refusals;
};

/* Opens a store, and recovers it if its last daemon died. */
int catalog_open(const struct catalog_options *options, struct catalog **catalog);
/* Nothing in it may be held any more. */
void catalog_close(struct catalog *catalog);
/* Waits until no daemon has the store at `path` open. */
int catalog_await_closed(const char *path);

/* Keeps a line for .errors, with this thread's last sentence. The line is for `user`, or for the
 * object's owner. The mounting user and root are shown everyone's lines. */
void catalog_note_refusal(struct catalog *catalog, uid_t user, const char *path, int error);
void catalog_note_failure(const struct object *object, int error);
int catalog_format_refusals(struct catalog *catalog, uid_t reader, struct buffer *into);
