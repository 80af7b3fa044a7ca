/* The tables, and the statements on them. */
#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "meta/database.h"

const int32_t schema_application_id = 0x53687566; /* "Shuf" */

/* Columns come in the order of their row's struct. `seal` is a hash of the others: SQLite does not
 * notice a changed value, and a changed map number would be a wrong answer. */
#define OWNER "uid, gid, mode, modified"
#define BLOCK_SIZE                                                                                 \
    "CASE block.type WHEN 'array' THEN json_extract(block.value, '$[0]') ELSE block.value END"
static const char schema[] =
    "PRAGMA application_id = 0x53687566;"
    "PRAGMA user_version = 1;"
    "CREATE TABLE store (salt, key_check, seal);"
    "CREATE TABLE commits (count);"
    "INSERT INTO commits VALUES (0);"
    "CREATE TABLE folders (id INTEGER PRIMARY KEY, parent, kind, name, config, frozen,"
    " was_complete, released, header, used_until, " OWNER ", seal);"
    "CREATE INDEX folders_by_parent ON folders (parent);"
    "CREATE INDEX released_folders ON folders (id) WHERE released;"
    "CREATE TABLE attempts (id INTEGER PRIMARY KEY, folder, map, name, config, lost, " OWNER
    ", seal);"
    "CREATE TABLE slices (attempt INTEGER, number INTEGER, log_size, log_stored, frames, files,"
    " seal, PRIMARY KEY (attempt, number));"
    "CREATE TABLE maps (folder INTEGER, number INTEGER, name, digest, log INTEGER, compression,"
    " log_size, log_stored, table_checksum, index_at, blocks, checksums,"
    " header_digest, bytes, stored_bytes, partitions, extension, tag, executor, synced, block_uid,"
    " block_gid, " OWNER ", seal, PRIMARY KEY (folder, number)) WITHOUT ROWID;"
    "CREATE TABLE block_sizes (log INTEGER PRIMARY KEY, sizes);"
    "CREATE TABLE removed_blocks (log INTEGER, partition INTEGER, size,"
    " PRIMARY KEY (log, partition)) WITHOUT ROWID;"
    "CREATE VIEW blocks (app, shuffle, map, partition, size, stored_size) AS"
    " SELECT app.name,"
    "  CASE WHEN maps.name IS NULL THEN folder.name END,"
    "  CASE WHEN maps.name IS NULL THEN maps.number END,"
    "  coalesce(maps.name, CAST(block.key AS INTEGER)),"
    "  " BLOCK_SIZE ","
    "  CASE block.type WHEN 'array' THEN json_extract(block.value, '$[1]') ELSE"
    "   CAST(round(1.0 * block.value * maps.stored_bytes / max(maps.bytes, 1)) AS INTEGER) END"
    " FROM folders app"
    " JOIN folders folder ON folder.parent = app.id"
    " JOIN maps ON maps.folder = folder.id"
    " JOIN block_sizes ON block_sizes.log = maps.log"
    " JOIN json_each(block_sizes.sizes) block"
    " WHERE NOT app.released AND NOT folder.released AND NOT EXISTS ("
    "  SELECT 1 FROM removed_blocks removed"
    "  WHERE removed.log = maps.log AND removed.partition = CAST(block.key AS INTEGER));";

/* A row's struct, a letter a field: i for int64_t, t for text, b for a blob. A final ! stands for
 * the seal. */
#define STORE_SHAPE "bi!"
#define FOLDER_SHAPE "iiittiiibiiiii!"
#define ATTEMPT_SHAPE "iiittiiiii!"
#define SLICE_SHAPE "iiiibb!"
#define MAP_SHAPE "iitiiiiiiiiiiiiittiiiiiiii!"
_Static_assert(sizeof(struct map_row) == (sizeof MAP_SHAPE - 2) * sizeof(int64_t),
               "a letter for each field, on a 64-bit machine");

static size_t field_size(char letter)
{
    return letter == 'b' ? sizeof(struct blob) : sizeof(int64_t);
}

static struct blob field_bytes(char letter, const char *field)
{
    if (letter == 'b')
        return *(const struct blob *)field;
    if (letter == 'i')
        return (struct blob){field, sizeof(int64_t)};
    const char *text = *(const char *const *)field;
    return (struct blob){text, text ? strlen(text) + 1 : 0};
}

static int64_t seal_of(const char *shape, const char *field)
{
    uint64_t seal = 0;
    for (; *shape != '!'; field += field_size(*shape++)) {
        struct blob value = field_bytes(*shape, field);
        seal = XXH3_64bits_withSeed(value.bytes, value.size, seal);
    }
    return (int64_t)seal;
}

static void put_row(struct meta *meta, const char *sql, const char *shape, const void *row)
{
    sqlite3_stmt *statement;
    if (meta->error || (meta->error = database_prepare(meta, sql, &statement)))
        return;
    const char *field = row;
    for (int i = 0; shape[i] && !meta->error; field += field_size(shape[i++])) {
        int result;
        if (shape[i] == '!') {
            result = sqlite3_bind_int64(statement, i + 1, seal_of(shape, row));
        } else if (shape[i] == 'i') {
            result = sqlite3_bind_int64(statement, i + 1, *(const int64_t *)field);
        } else if (shape[i] == 't') {
            result =
                sqlite3_bind_text(statement, i + 1, *(const char *const *)field, -1, SQLITE_STATIC);
        } else {
            struct blob value = field_bytes('b', field);
            result = sqlite3_bind_blob64(statement, i + 1, value.bytes, value.size, SQLITE_STATIC);
        }
        meta->error = database_error(meta, result);
    }
    database_finish(meta, statement);
}

static int read_row(struct meta *meta, sqlite3_stmt *statement, const char *shape, void *row)
{
    char *field = row;
    int i = 0;
    for (; shape[i] && shape[i] != '!'; field += field_size(shape[i++])) {
        if (shape[i] == 'i') {
            *(int64_t *)field = sqlite3_column_int64(statement, i);
        } else if (shape[i] == 't') {
            *(const unsigned char **)field = sqlite3_column_text(statement, i);
        } else {
            ((struct blob *)field)->bytes = sqlite3_column_blob(statement, i);
            ((struct blob *)field)->size = sqlite3_column_bytes(statement, i);
        }
        if (shape[i] != 'i' && sqlite3_errcode(meta->database) == SQLITE_NOMEM)
            return out_of_memory();
    }
    if (shape[i] && sqlite3_column_int64(statement, i) != seal_of(shape, row))
        return refuse(EIO, "meta.db is damaged (a row fails its checksum); restore it, or start a "
                           "new store");
    return 0;
}

static int each_row(struct meta *meta, const char *sql, int64_t key, const char *shape,
                    meta_visitor *visit, void *context)
{
    HOLD(&meta->lock);
    sqlite3_stmt *statement;
    int error = database_prepare(meta, sql, &statement);
    if (error)
        return error;
    if (sqlite3_bind_parameter_count(statement))
        sqlite3_bind_int64(statement, 1, key);
    int result = SQLITE_DONE;
    while (!error && (result = sqlite3_step(statement)) == SQLITE_ROW) {
        int64_t row[sizeof(struct map_row) / sizeof(int64_t)]; /* the largest */
        error = read_row(meta, statement, shape, row);
        if (!error)
            error = visit(context, row);
    }
    if (!error)
        error = database_error(meta, result);
    sqlite3_reset(statement);
    return error;
}

int schema_create(struct meta *meta, const struct store_row *row)
{
    meta_begin(meta);
    if (!meta->error)
        meta->error = database_error(meta, sqlite3_exec(meta->database, schema, NULL, NULL, NULL));
    put_row(meta, "INSERT INTO store VALUES (?,?,?)", STORE_SHAPE, row);
    return meta_end(meta);
}

int schema_read_store(struct meta *meta, meta_visitor *visit, void *context)
{
    return each_row(meta, "SELECT * FROM store", 0, STORE_SHAPE, visit, context);
}

void meta_put_folder(struct meta *meta, const struct folder_row *row)
{
    put_row(meta, "REPLACE INTO folders VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", FOLDER_SHAPE, row);
}

void meta_put_attempt(struct meta *meta, const struct attempt_row *row)
{
    put_row(meta, "REPLACE INTO attempts VALUES (?,?,?,?,?,?,?,?,?,?,?)", ATTEMPT_SHAPE, row);
}

void meta_drop_attempt(struct meta *meta, int64_t id)
{
    database_run(meta, "DELETE FROM attempts WHERE id = ?", id, 0);
}

void meta_put_slice(struct meta *meta, const struct slice_row *row)
{
    meta->counts_commit = true;
    put_row(meta, "REPLACE INTO slices VALUES (?,?,?,?,?,?,?)", SLICE_SHAPE, row);
}

void meta_drop_slices(struct meta *meta, int64_t attempt, int64_t from)
{
    database_run(meta, "DELETE FROM slices WHERE attempt = ? AND number >= ?", attempt, from);
}

void meta_drop_orphan_slices(struct meta *meta)
{
    database_run(meta, "DELETE FROM slices WHERE attempt NOT IN (SELECT id FROM attempts)", 0, 0);
}

void meta_put_map(struct meta *meta, const struct map_row *row)
{
    put_row(meta,
            "REPLACE INTO maps VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            MAP_SHAPE, row);
}

void meta_drop_map(struct meta *meta, int64_t folder, int64_t number)
{
    database_run(meta, "DELETE FROM maps WHERE folder = ? AND number = ?", folder, number);
}

void meta_put_blocks(struct meta *meta, int64_t log, const char *sizes)
{
    struct {
        int64_t log;
        const char *sizes;
    } row = {log, sizes};
    meta->counts_commit = true;
    put_row(meta, "REPLACE INTO block_sizes VALUES (?,?)", "it", &row);
}

void meta_drop_blocks(struct meta *meta, int64_t log)
{
    database_run(meta, "DELETE FROM block_sizes WHERE log = ?", log, 0);
    database_run(meta, "DELETE FROM removed_blocks WHERE log = ?", log, 0);
}

void meta_remove_block(struct meta *meta, int64_t log, struct block_row block)
{
    int64_t row[] = {log, block.partition, block.size};
    put_row(meta, "REPLACE INTO removed_blocks VALUES (?,?,?)", "iii", row);
}

#define SOME_MAPS(column) "(SELECT " column " FROM maps WHERE folder = ?1 ORDER BY number LIMIT 32)"

/* The seals do not cover the indexes, so what those say is checked against the rows themselves. */
static int find_released(struct meta *meta, int64_t *folder)
{
    /* A released application goes after its folders. */
    return database_number(meta,
                           "SELECT folder.id FROM folders folder NOT INDEXED"
                           " LEFT JOIN folders parent NOT INDEXED ON parent.id = folder.parent"
                           " WHERE (folder.released OR parent.released) AND folder.id = ("
                           "  SELECT coalesce((SELECT id FROM folders WHERE parent = +top.id), id)"
                           "  FROM folders top WHERE released LIMIT 1)",
                           folder);
}

int meta_purge_some(struct meta *meta)
{
    int64_t folder = 0;
    meta_begin(meta);
    meta->error = meta->error ?: find_released(meta, &folder);
    if (folder) {
        database_run(meta, "DELETE FROM block_sizes WHERE log IN " SOME_MAPS("log"), folder, 0);
        database_run(meta, "DELETE FROM removed_blocks WHERE log IN " SOME_MAPS("log"), folder, 0);
        database_run(meta, "DELETE FROM maps WHERE folder = ?1 AND number IN " SOME_MAPS("number"),
                     folder, 0);
        if (!meta->error && !sqlite3_changes(meta->database)) {
            database_run(meta,
                         "DELETE FROM slices WHERE attempt IN"
                         " (SELECT id FROM attempts WHERE folder = ?)",
                         folder, 0);
            database_run(meta, "DELETE FROM attempts WHERE folder = ?", folder, 0);
            database_run(meta, "DELETE FROM folders WHERE id = ?", folder, 0);
        }
    }
    database_run(meta, "PRAGMA incremental_vacuum", 0, 0);
    int error = meta_end(meta);
    return error ? error : folder != 0;
}

int meta_each_folder(struct meta *meta, meta_visitor *visit, void *context)
{
    return each_row(meta, "SELECT * FROM folders ORDER BY id", 0, FOLDER_SHAPE, visit, context);
}

int meta_each_map(struct meta *meta, meta_visitor *visit, void *context)
{
    return each_row(meta, "SELECT * FROM maps", 0, MAP_SHAPE, visit, context);
}

int meta_each_removal(struct meta *meta, meta_visitor *visit, void *context)
{
    return each_row(meta,
                    "SELECT folder, number, partition, size FROM maps CROSS JOIN removed_blocks"
                    " USING (log) ORDER BY folder, number, partition",
                    0, "iiii", visit, context);
}

int meta_each_attempt(struct meta *meta, meta_visitor *visit, void *context)
{
    return each_row(meta, "SELECT * FROM attempts", 0, ATTEMPT_SHAPE, visit, context);
}

int meta_each_slice(struct meta *meta, int64_t attempt, meta_visitor *visit, void *context)
{
    return each_row(meta, "SELECT * FROM slices WHERE attempt = ? ORDER BY number", attempt,
                    SLICE_SHAPE, visit, context);
}

int meta_each_block(struct meta *meta, int64_t log, meta_visitor *visit, void *context)
{
    return each_row(
        meta, "SELECT key, " BLOCK_SIZE " FROM block_sizes, json_each(sizes) block WHERE log = ?",
        log, "ii", visit, context);
}
