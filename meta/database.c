/* The connection: opening it, transactions and syncs. */
#include "meta/database.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"
#include "fs/base/error.h"

enum { BUSY_MILLISECONDS = 5000, FIRST_PAGES_SIZE = 8192 };

int database_error(struct meta *meta, int result)
{
    const char *message = sqlite3_errstr(result);
    int code = meta->database ? sqlite3_system_errno(meta->database) : 0;
    switch (result & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return 0;
    case SQLITE_NOMEM:
        return out_of_memory();
    case SQLITE_FULL:
        return refuse(ENOSPC, "the disk has no room for meta.db; release a shuffle or make room");
    case SQLITE_ERROR:
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return refuse(EIO, "meta.db is damaged (%s); restore it, or start a new store",
                      sqlite3_errmsg(meta->database));
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return refuse(code == ENOSPC ? ENOSPC : EIO,
                      "cannot use meta.db: %s (%s); check the store's disk", message,
                      strerror(code));
    default:
        return refuse(EIO, "cannot use meta.db: %s", message);
    }
}

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

int database_prepare(struct meta *meta, const char *sql, sqlite3_stmt **statement)
{
    BUFFER_FOREACH(struct prepared, known, &meta->prepared) {
        *statement = known->statement;
        if (known->sql == sql)
            return 0;
    }
    int result =
        sqlite3_prepare_v3(meta->database, sql, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
    if (result != SQLITE_OK)
        return error_negative(-database_error(meta, result));
    int error = buffer_append(&meta->prepared, &(struct prepared){sql, *statement},
                              sizeof(struct prepared));
    if (error) {
        sqlite3_finalize(*statement);
        buffer_truncate(&meta->prepared, meta->prepared.size);
    }
    return error;
}

void database_finish(struct meta *meta, sqlite3_stmt *statement)
{
    int result = SQLITE_ROW;
    while (!meta->error && result == SQLITE_ROW)
        meta->error = database_error(meta, result = sqlite3_step(statement));
    sqlite3_reset(statement);
}

sqlite3_stmt *database_start(struct meta *meta, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (!meta->error)
        meta->error = database_prepare(meta, sql, &statement);
    return meta->error ? NULL : statement;
}

void database_run(struct meta *meta, const char *sql, const int64_t *values)
{
    sqlite3_stmt *statement = database_start(meta, sql);
    if (!statement)
        return;
    for (int i = 0; values && i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_int64(statement, i + 1, values[i]);
    database_finish(meta, statement);
}

int database_number(struct meta *meta, const char *sql, int64_t *number)
{
    sqlite3_stmt *statement = NULL;
    int error = database_prepare(meta, sql, &statement);
    if (error)
        return error;
    error = database_error(meta, sqlite3_step(statement));
    *number = sqlite3_column_int64(statement, 0);
    sqlite3_reset(statement);
    return error;
}

int database_execute(struct meta *meta, const char *sql)
{
    return database_error(meta, sqlite3_exec(meta->database, sql, NULL, NULL, NULL));
}

void meta_begin(struct meta *meta)
{
    pthread_mutex_lock(&meta->lock);
    meta->error = meta->read_only ? refuse(EROFS, "the store is open read-only") : 0;
    meta->counts_commit = false;
    if (!meta->error)
        ballast_adjust(meta, false);
    database_run(meta, "BEGIN IMMEDIATE", NULL);
}

int meta_end(struct meta *meta)
{
    if (meta->counts_commit)
        DATABASE_RUN(meta, "UPDATE commits SET count = ?", meta->commits + 1);
    database_run(meta, "COMMIT", NULL);
    int error = meta->error;
    if (!error)
        meta->commits += meta->counts_commit;
    else if (!sqlite3_get_autocommit(meta->database))
        sqlite3_exec(meta->database, "ROLLBACK", NULL, NULL, NULL);
    if (error == -ENOSPC)
        ballast_adjust(meta, true);
    pthread_mutex_unlock(&meta->lock);
    return error;
}

/* Copies the write-ahead log into the database, syncs that, and starts a new log. */
static int restart_wal(struct meta *meta)
{
    HOLD(&meta->lock);
    return database_error(meta, sqlite3_wal_checkpoint_v2(meta->database, NULL,
                                                          SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL));
}

/* After a failed sync the log may have a gap on the disk, and a crash would lose all that follows
 * it. So that sync is never retried: the next one leaves the log behind instead. */
static int sync_wal(void *context)
{
    struct meta *meta = context;
    int64_t commits = meta->commits;
    int error = meta->wal_doubtful ? restart_wal(meta) : 0;
    if (!error && fdatasync(meta->wal) < 0)
        error = -errno;
    meta->wal_doubtful = error;
    if (!error && commits != meta->synced_commits)
        counter_write(meta, meta->synced_commits = commits);
    return error;
}

int meta_sync(struct meta *meta)
{
    if (meta->read_only)
        return 0;
    int error = shared_sync_await(&meta->sync, shared_sync_ticket(&meta->sync));
    if (error)
        return refuse(error == -ENOSPC ? ENOSPC : EIO,
                      "cannot sync meta.db: %s; check the store's disk", strerror(-error));
    return 0;
}

int meta_check(struct meta *meta)
{
    HOLD(&meta->lock);
    int64_t faults;
    int error = database_number(
        meta, "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check != 'ok'", &faults);
    if (!error && faults)
        return refuse(EIO, "meta.db is damaged (SQLite's own check fails); restore it, or start a "
                           "new store");
    return error;
}

static void disconnect(struct meta *meta)
{
    BUFFER_FOREACH(struct prepared, known, &meta->prepared)
        sqlite3_finalize(known->statement);
    buffer_free(&meta->prepared);
    sqlite3_close(meta->database);
    meta->database = NULL;
}

static sqlite3_vfs short_path_vfs[2];

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *full_path)
{
    (void)vfs;
    sqlite3_snprintf(size, full_path, "%s", path);
    return SQLITE_OK;
}

/* SQLite takes no path over 512 bytes. So it is given the folder's descriptor, as a link in /proc,
 * through copies of its own drivers that do not resolve links. */
static void register_drivers(void)
{
    const char *const names[][2] = {{"unix", "locking"}, {"unix-none", "lockless"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        short_path_vfs[i] = *sqlite3_vfs_find(names[i][0]);
        short_path_vfs[i].zName = names[i][1];
        short_path_vfs[i].xFullPathname = keep_path;
        sqlite3_vfs_register(&short_path_vfs[i], false);
    }
}

static int connect_with(struct meta *meta, const char *query, int flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_drivers);
    char address[128];
    snprintf(address, sizeof address, "file:/proc/self/fd/%d/meta.db?%s", meta->folder, query);
    int error =
        database_error(meta, sqlite3_open_v2(address, &meta->database,
                                             flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL));
    if (!error)
        sqlite3_busy_timeout(meta->database, BUSY_MILLISECONDS);
    return error;
}

static off_t size_of(int folder, const char *name)
{
    struct stat file;
    return fstatat(folder, name, &file, 0) < 0 ? 0 : file.st_size;
}

/* SQLite's usual read-only mode makes and changes the -shm file. Without locks, and with the log's
 * index in memory, it changes nothing; the store's own lock keeps writers out. */
static int connect_to_look(struct meta *meta)
{
    bool has_wal = size_of(meta->folder, "meta.db-wal") > 0;
    int error = connect_with(meta, has_wal ? "vfs=lockless" : "vfs=lockless&immutable=1",
                             SQLITE_OPEN_READONLY);
    if (error)
        return error;
    sqlite3_db_config(meta->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return database_execute(meta, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY");
}

/* What a look at the database finds. */
struct inspection {
    int64_t format; /* 0 if nothing was ever written to it */
    struct store_row store;
    struct buffer salt;
};

static int read_format(struct meta *meta, const struct meta_opening *opening, int64_t *format)
{
    int64_t application = 0, tables = 0;
    int error = 0;
    /* A journal is used only for a new store's first page, and the next writer rolls it back. */
    off_t size = size_of(meta->folder, "meta.db");
    if (opening->may_create && size_of(meta->folder, "meta.db-journal") > 0 &&
        size <= FIRST_PAGES_SIZE)
        return 0;
    if (size > 0 && ((error = connect_to_look(meta)) ||
                     (error = database_number(meta, "PRAGMA user_version", format)) ||
                     (error = database_number(meta, "PRAGMA application_id", &application))))
        return error;
    if (application == APPLICATION_ID && *format > META_FORMAT)
        return refuse(EPROTO,
                      "the store has format %lld, newer than this program's %d; upgrade shufflefs",
                      (long long)*format, META_FORMAT);
    if (size > 0 && (error = database_number(meta, "SELECT count(*) FROM sqlite_schema", &tables)))
        return error;
    if (!tables && !opening->may_create)
        return refuse(EIO, "meta.db is missing or empty, so this is not a store, or a damaged one; "
                           "restore meta.db, or start a new store elsewhere");
    if (!tables)
        *format = 0;
    else if (application != APPLICATION_ID || *format < 1)
        return refuse(EINVAL, "this is not a store: its meta.db is not shufflefs's; choose an "
                              "empty folder");
    return 0;
}

/* Decides whether the store may be opened, and changes nothing. */
static int inspect(struct meta *meta, const struct meta_opening *opening, struct inspection *found)
{
    int error = read_format(meta, opening, &found->format);
    if (error || !found->format)
        return error;
    bool is_old = found->format < META_FORMAT;
    int64_t commits = 0;
    if ((is_old && (error = migration_emulate(meta))) ||
        (error = schema_read_store(meta, &found->store, &found->salt)) ||
        (is_old && (error = migration_complete_store(meta, &found->store))) ||
        (error = opening->accept(opening->context, &found->store, NULL)) ||
        (error = database_number(meta, "SELECT count FROM commits", &commits)))
        return error;
    meta->store_id = XXH3_64bits(found->store.salt.bytes, found->store.salt.size);
    meta->commits = commits;
    return counter_check(meta);
}

/* Creates or migrates the tables. It is one transaction, so a crash leaves all of it or none. */
static int bring_up_to_date(struct meta *meta, const struct meta_opening *opening,
                            struct inspection *found)
{
    int error = found->format ? 0 : opening->accept(opening->context, NULL, &found->store);
    if (error)
        return error;
    meta->store_id = XXH3_64bits(found->store.salt.bytes, found->store.salt.size);
    meta_begin(meta);
    if (found->format)
        migration_apply(meta);
    else
        schema_create(meta);
    schema_put_store(meta, &found->store);
    return meta_end(meta);
}

static int connect_to_write(struct meta *meta, const struct meta_opening *opening,
                            struct inspection *found)
{
    /* SQLite gives its other files this one's mode. */
    int file = openat(meta->folder, "meta.db", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return system_error("open meta.db");
    close(file);
    ballast_adjust(meta, false);
    int error = connect_with(meta, "vfs=locking", SQLITE_OPEN_READWRITE);
    if (!error && !found->format)
        error = database_execute(meta, "PRAGMA auto_vacuum = INCREMENTAL");
    if (!error)
        error = database_execute(meta, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                                       "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
                                       "PRAGMA journal_size_limit = 8388608;"
                                       "SELECT count(*) FROM sqlite_schema");
    if (!error && found->format < META_FORMAT)
        error = bring_up_to_date(meta, opening, found);
    if (error)
        return error;
    meta->wal = openat(meta->folder, "meta.db-wal", O_RDWR | O_CLOEXEC);
    if (meta->wal < 0)
        return system_error("open meta.db-wal");
    if ((error = counter_open(meta)))
        return error;
    if (fsync(meta->folder) < 0)
        return system_error("sync the store's folder");
    /* What the last daemon left unsynced is about to be shown and acted on. Its last sync may also
     * have failed; a full disk or a reader can keep the log from being left behind. */
    sqlite3_wal_checkpoint_v2(meta->database, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    return meta_sync(meta);
}

int meta_open(const struct meta_opening *opening, struct meta **opened)
{
    struct meta *meta = malloc(sizeof *meta);
    if (!meta)
        return out_of_memory();
    *meta = (struct meta){.folder = opening->folder,
                          .read_only = opening->read_only,
                          .wal = -1,
                          .counter_file = -1,
                          .synced_commits = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    shared_sync_init(&meta->sync, sync_wal, meta);
    struct inspection found = {0};
    int error = inspect(meta, opening, &found);
    if (!error && !opening->read_only) {
        disconnect(meta);
        error = connect_to_write(meta, opening, &found);
    }
    buffer_free(&found.salt);
    if (error)
        meta_close(meta);
    else
        *opened = meta;
    return error;
}

void meta_close(struct meta *meta)
{
    if (!meta)
        return;
    disconnect(meta);
    cleanup_close(&meta->wal);
    cleanup_close(&meta->counter_file);
    free(meta);
}
