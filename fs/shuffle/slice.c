#include "fs/shuffle/slice.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/metrics.h"
#include "fs/shuffle/commit.h"
#include "fs/shuffle/file.h"

/* A slice's `files` is a row of these, each followed by its name, with a NUL, and its new extents.
 * A record with no name deletes the file. */
struct file_record {
    uint32_t key, name_size;
    uint64_t shrunk_to, size, extent_count;
    struct owner owner;
};

struct extent_record {
    uint64_t offset, size, at;
};

static void describe_file(struct file *file, uint64_t old_log_size, struct buffer *into)
{
    struct attempt *attempt = attempt_of(file);
    if (!file->key)
        file->key = ++attempt->last_key;
    struct file_record record = {
        file->key,         strlen(file->object.name) + 1, file->shrunk_to, file->size, 0,
        file->object.owner};
    size_t start = into->size;
    buffer_append(into, &record, sizeof record);
    buffer_append(into, file->object.name, record.name_size);
    struct extent *extent = extents_from(&file->extents, MIN(file->written_from, file->size));
    for (; extent; extent = extents_next(extent)) {
        if (extent->at + extent->size <= old_log_size)
            continue;
        struct extent_record saved = {extent->offset, extent->size, extent->at};
        buffer_append(into, &saved, sizeof saved);
        record.extent_count++;
    }
    if (!into->failed)
        memcpy(into->data + start, &record, sizeof record);
}

static int describe_changes(struct attempt *attempt, struct buffer *into)
{
    BUFFER_FOREACH(uint32_t, key, &attempt->deleted_keys)
        buffer_append(into, &(struct file_record){.key = *key}, sizeof(struct file_record));
    int error = buffer_status(&attempt->deleted_keys);
    buffer_truncate(&attempt->deleted_keys, 0);
    struct file *file;
    TAILQ_FOREACH(file, &attempt->changed_files, in_changed) {
        describe_file(file, attempt->checkpoint.size, into);
        file->changed = false;
    }
    TAILQ_INIT(&attempt->changed_files);
    return error ?: buffer_append(into, "", 0);
}

/* With no row, takes back those after the attempt's last checkpoint. */
static int save_slice(struct attempt *attempt, const struct slice_row *row)
{
    struct catalog *catalog = attempt->object.catalog;
    HOLD(&catalog->change);
    int error = row ? attempt_check_verb(attempt) : 0;
    if (error)
        return error;
    meta_begin(catalog->meta);
    if (row)
        meta_put_slice(catalog->meta, row);
    else
        meta_drop_slices(catalog->meta, attempt->row, attempt->checkpoints);
    return meta_end(catalog->meta);
}

static int write_slice(struct attempt *attempt)
{
    struct datafile *log = attempt->log;
    struct meta *meta = attempt->object.catalog->meta;
    AUTO_BUFFER files = {0};
    int error = datafile_cut(log) ?: attempt_charge(attempt, datafile_footprint(log)) ?:
                describe_changes(attempt, &files);
    if (!error && datafile_options(log)->durable &&
        datafile_written(log).size > attempt->checkpoint.size)
        error = datafile_sync(log);
    if (error)
        return error;
    struct slice_row row = {attempt->row,
                            attempt->checkpoints,
                            datafile_written(log).size,
                            datafile_written(log).stored,
                            {0},
                            {files.data, files.size}};
    row.frames.bytes = datafile_table_since(log, attempt->checkpoint, &row.frames.size);
    if ((error = save_slice(attempt, &row)))
        return error;
    /* If the row can be neither synced nor taken back, it stands: its bytes must not be shed. */
    if (datafile_options(log)->durable && (error = meta_sync(meta)) && !save_slice(attempt, NULL) &&
        !meta_sync(meta))
        return error;
    attempt->checkpoints++;
    attempt->checkpoint = datafile_written(log);
    attempt_keep(attempt, datafile_footprint(log));
    return error;
}

int slice_checkpoint(struct attempt *attempt)
{
    IN_USE(attempt);
    HOLD(&attempt->lock);
    int error = attempt_await_rest(attempt);
    if (error)
        return error;
    if ((error = write_slice(attempt)))
        return attempt_fail(attempt, error);
    metrics_add(&metrics.checkpoints, 1);
    return 0;
}

struct replay {
    struct attempt *attempt;
    struct buffer files; /* struct file *, held or NULL, by key - 1 */
    int64_t slices;
};

static int damaged_record(void)
{
    return refuse(EIO, "a checkpoint's record is damaged; abort the attempt");
}

static bool take(struct blob *rest, void *into, size_t size)
{
    if (rest->size < size)
        return false;
    memcpy(into, rest->bytes, size);
    *rest = (struct blob){(const char *)rest->bytes + size, rest->size - size};
    return true;
}

static int replay_file(struct replay *replay, struct blob *rest)
{
    struct file_record record;
    char name[NAME_LENGTH_MAX + 2] = "";
    size_t known = BUFFER_COUNT(&replay->files, struct file *);
    if (!take(rest, &record, sizeof record) || record.name_size >= sizeof name ||
        !take(rest, name, record.name_size) || !record.key || record.key > known + 1)
        return damaged_record();
    if (record.key > known &&
        buffer_append(&replay->files, &(struct file *){NULL}, sizeof(struct file *)))
        return out_of_memory();
    struct file **place = &BUFFER_ITEMS(&replay->files, struct file *)[record.key - 1];
    struct file *file = *place;
    if (!file || strcmp(file->object.name, name) != 0) {
        *place = *name ? file_new(replay->attempt, name, record.owner) : NULL;
        if (file && *place) {
            (*place)->extents = file->extents;
            file->extents = (struct extents){0};
        }
        object_drop(file);
        if (!(file = *place))
            return *name ? out_of_memory() : 0;
    }
    file->key = record.key;
    file->size = record.size;
    file_set_owner(file, record.owner);
    extents_truncate(&file->extents, record.shrunk_to);
    int error = 0;
    for (struct extent_record saved; !error && record.extent_count-- > 0;)
        error = take(rest, &saved, sizeof saved) && saved.size && saved.size <= FILE_SIZE_MAX &&
                        saved.offset <= FILE_SIZE_MAX - saved.size
                    ? extents_put(&file->extents, &(struct extent){.offset = saved.offset,
                                                                   .size = saved.size,
                                                                   .at = saved.at})
                    : damaged_record();
    return error;
}

enum { SLICES_END = 1 };

static int replay_slice(void *context, const struct slice_row *row)
{
    struct replay *replay = context;
    struct attempt *attempt = replay->attempt;
    if (replay->slices == attempt->checkpoints)
        return SLICES_END;
    if (row->number != replay->slices++)
        return damaged_record();
    int error =
        datafile_restore(attempt->log, (struct datafile_mark){row->data_size, row->data_stored},
                         row->frames.bytes, row->frames.size);
    if (error == -EUCLEAN)
        return damaged_record();
    for (struct blob rest = row->files; !error && rest.size;)
        error = replay_file(replay, &rest);
    return error;
}

/* Rebuilds the log and the files as they were at the last checkpoint. */
static int replay_slices(struct attempt *attempt)
{
    attempt->replays++;
    attempt_drop_files(attempt);
    datafile_reset(attempt->log);
    struct replay replay = {.attempt = attempt};
    int result =
        meta_each_slice(attempt->object.catalog->meta, attempt->row, replay_slice, &replay);
    int error = MIN(result, 0);
    BUFFER_FOREACH(struct file *, file, &replay.files) {
        if (*file && !error && file_named(attempt, (*file)->object.name))
            error = damaged_record();
        if (*file && !error)
            file_link(*file);
        else
            object_drop(*file);
    }
    attempt->last_key = BUFFER_COUNT(&replay.files, struct file *);
    buffer_free(&replay.files);
    return error;
}

/* Counts the slices that end at or before `sound_size`. */
struct counting {
    struct attempt *attempt;
    uint64_t sound_size;
    int64_t table_size;
};

static int count_slice(void *context, const struct slice_row *row)
{
    struct counting *counting = context;
    if ((uint64_t)row->data_size > counting->sound_size)
        return SLICES_END;
    counting->attempt->checkpoints++;
    counting->attempt->checkpoint = (struct datafile_mark){row->data_size, row->data_stored};
    counting->table_size += row->frames.size;
    return 0;
}

static int count_slices(struct attempt *attempt, uint64_t sound_size)
{
    int64_t checkpoints = attempt->checkpoints;
    struct datafile_mark checkpoint = attempt->checkpoint;
    struct counting counting = {attempt, sound_size, 0};
    attempt->checkpoints = 0;
    attempt->checkpoint = (struct datafile_mark){0};
    int result =
        meta_each_slice(attempt->object.catalog->meta, attempt->row, count_slice, &counting);
    if (result < 0) {
        attempt->checkpoints = checkpoints;
        attempt->checkpoint = checkpoint;
        return result;
    }
    attempt_keep(attempt, attempt->checkpoint.stored + counting.table_size);
    return 0;
}

/* After a restart the bytes are read once before they are built on. A checkpoint that did not wait
 * for the disk may be torn; then the last whole one takes its place. */
static int verify_slices(struct attempt *attempt)
{
    uint64_t sound_size;
    int error = datafile_verify(attempt->log, &sound_size);
    if (error != -EUCLEAN)
        return error;
    if (datafile_options(attempt->log)->durable)
        return refuse(EIO, "its checkpoint is damaged; abort the attempt");
    return count_slices(attempt, sound_size) ?: replay_slices(attempt);
}

static int roll_back(struct attempt *attempt)
{
    int64_t checkpoints = attempt->checkpoints;
    int error = commit_retract(attempt) ?: replay_slices(attempt);
    if (!error && attempt->forgot_files)
        error = verify_slices(attempt);
    if (!error && (attempt->failure || checkpoints != attempt->checkpoints))
        error = save_slice(attempt, NULL);
    if (!error && checkpoints != attempt->checkpoints)
        error = meta_sync(attempt->object.catalog->meta);
    return error ?: datafile_trim(attempt->log, attempt->checkpoint.stored);
}

int slice_rollback(struct attempt *attempt)
{
    IN_USE(attempt);
    HOLD(&attempt->lock);
    int error = attempt_await_writers(attempt, NULL) ?: object_check(attempt);
    if (error || attempt->failure == -EEXIST)
        return error ?: attempt_check_verb(attempt);
    if ((error = roll_back(attempt) ?: attempt_reopen(attempt)))
        return attempt_fail(attempt, error);
    attempt->forgot_files = false;
    metrics_add(&metrics.rollbacks, 1);
    return 0;
}

void slice_recall(struct attempt *attempt)
{
    if (attempt->forgot_files && !attempt->recalled_files && attempt->log && attempt->checkpoints &&
        object_alive(attempt))
        attempt->recalled_files = !replay_slices(attempt);
}

int slice_verify(struct attempt *attempt)
{
    HOLD(&attempt->lock);
    if (!attempt->log || !attempt->checkpoints)
        return 0;
    return replay_slices(attempt) ?: verify_slices(attempt);
}

int slice_restore(struct attempt *attempt)
{
    int error = attempt->failure == -EEXIST ? 0 : count_slices(attempt, UINT64_MAX);
    if (!error && attempt->failure != -EEXIST && !attempt->object.catalog->read_only)
        datafile_trim(attempt->log, attempt->checkpoint.stored);
    return error;
}
