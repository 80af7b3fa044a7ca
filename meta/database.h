/* What the files of meta/ share. */
#pragma once

#include <sqlite3.h>
#include <stdatomic.h>

#include "fs/base/buffer.h"
#include "fs/base/shared_sync.h"
#include "meta/meta.h"

enum { APPLICATION_ID = 0x53687566 }; /* "Shuf" */

struct meta {
    int folder;
    bool read_only;
    int wal; /* our own descriptor of meta.db-wal, to sync without the lock */
    int counter_file;
    uint64_t store_id;
    struct shared_sync sync;
    _Atomic int64_t commits; /* as of the last transaction */
    int64_t synced_commits;  /* these two belong to the thread that is syncing */
    bool wal_doubtful;

    pthread_mutex_t lock; /* protects the rest; held from a begin to its end */
    sqlite3 *database;
    struct buffer prepared; /* struct prepared */
    int error;
    bool counts_commit, has_ballast;
};

/* Turns a result of SQLite's into an errno and a sentence. */
int database_error(struct meta *meta, int result);
/* `sql` must be a literal: its address names the prepared statement. */
int database_prepare(struct meta *meta, const char *sql, sqlite3_stmt **statement);
/* These are steps of a transaction, and do nothing once it has failed: the start then gives NULL.
 */
sqlite3_stmt *database_start(struct meta *meta, const char *sql);
void database_finish(struct meta *meta, sqlite3_stmt *statement);
/* `values` has a number for each of the statement's parameters. */
void database_run(struct meta *meta, const char *sql, const int64_t *values);
#define DATABASE_RUN(meta, sql, ...) database_run(meta, sql, (const int64_t[]){__VA_ARGS__})
int database_number(struct meta *meta, const char *sql, int64_t *number);

/* Runs any number of statements, which are not kept prepared. */
int database_execute(struct meta *meta, const char *sql);

/* These two go in the caller's transaction. */
void schema_create(struct meta *meta);
void schema_put_store(struct meta *meta, const struct store_row *row);
/* The salt is copied into `salt`, which must outlive the row. */
int schema_read_store(struct meta *meta, struct store_row *row, struct buffer *salt);

/* Makes a database of format 1 look like today's to this connection, without changing it. */
int migration_emulate(struct meta *meta);
/* Fills in what the store's row lacked in format 1. */
int migration_complete_store(struct meta *meta, struct store_row *row);
/* Changes format 1 into today's, in the caller's transaction. */
void migration_apply(struct meta *meta);

/* The count of durable commits, kept outside meta.db to tell when that has lost some. */
int counter_check(struct meta *meta);
int counter_open(struct meta *meta);
void counter_write(struct meta *meta, int64_t commits);

/* Keeps a file of spare space, and gives it up when the disk is full, so that removal works. */
void ballast_adjust(struct meta *meta, bool disk_full);
