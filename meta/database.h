/* What the files of meta/ share. */
#pragma once

#include <sqlite3.h>
#include <stdatomic.h>

#include "fs/base/shared_sync.h"
#include "meta/meta.h"

enum { STATEMENT_LIMIT = 32 };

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
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[STATEMENT_LIMIT];
    int error;
    bool counts_commit, has_ballast;
};

/* Turns a result of SQLite's into an errno and a sentence. */
int database_error(struct meta *meta, int result);
/* `sql` must be a literal: its address names the prepared statement. */
int database_prepare(struct meta *meta, const char *sql, sqlite3_stmt **statement);
/* Runs a prepared statement, or one that takes numbers, unless the transaction has failed. */
void database_finish(struct meta *meta, sqlite3_stmt *statement);
void database_run(struct meta *meta, const char *sql, int64_t first, int64_t second);
int database_number(struct meta *meta, const char *sql, int64_t *number);

int schema_create(struct meta *meta, const struct store_row *row);
int schema_read_store(struct meta *meta, meta_visitor *visit, void *context);
extern const int32_t schema_application_id;

/* The count of durable commits, kept outside meta.db to tell when that has lost some. */
int counter_check(struct meta *meta);
int counter_open(struct meta *meta);
void counter_write(struct meta *meta, int64_t commits);

/* Keeps a file of spare space, and gives it up when the disk is full, so that removal works. */
void ballast_adjust(struct meta *meta, bool disk_full);
