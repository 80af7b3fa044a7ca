/* A log's life, and writing to it. */
#include "fs/datafile/datafile.h"

#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/io.h"
#include "fs/datafile/format.h"

enum {
    TAIL_SIZE = 32 * 1024,     /* small appends gather in memory up to this */
    CODED_BATCH = 16,          /* frames in one write */
    WRITE_BEHIND = 256 * 1024, /* the disk starts on this much while the writer goes on */
};

struct datafile *datafile_new(struct volume *disk, uint64_t id, enum compression compression)
{
    struct datafile *log = malloc(sizeof *log);
    if (log)
        *log = (struct datafile){.file = {.id = id, .descriptor = -1},
                                 .disk = disk,
                                 .references = 1,
                                 .compression = compression,
                                 .coded = compression != COMPRESSION_NONE || disk->keys.cipher};
    return log;
}

void datafile_adopt(struct datafile *log)
{
    log->file.exists = true;
    log->file.name_ticket = shared_sync_ticket(&log->disk->folder_sync);
}

void datafile_adopt_sealed(struct datafile *log, struct datafile_mark mark, uint32_t table_checksum)
{
    if (mark.size)
        datafile_adopt(log);
    log->written = mark;
    log->table_checksum = table_checksum;
    log->sealed = true;
}

struct datafile *datafile_hold(struct datafile *log)
{
    log->references++;
    return log;
}

void datafile_drop(struct datafile *log)
{
    if (!log || --log->references > 0)
        return;
    datafile_reset(log);
    volume_file_retire(log->disk, &log->file, log->discarded);
}

void datafile_discard(struct datafile *log)
{
    if (log)
        log->discarded = true;
    datafile_drop(log);
}

uint64_t datafile_footprint(const struct datafile *log)
{
    return log->written.stored + log->tail.size + frame_table_size(log, log->written.size);
}

static double stored_offset(const struct datafile *log, uint64_t at)
{
    uint64_t number = at / CODED_FRAME_SIZE, start = number * CODED_FRAME_SIZE;
    if (at >= log->written.size)
        return (double)log->written.stored;
    const struct coded_entry *entry = BUFFER_ITEMS(&log->table, struct coded_entry) + number;
    uint64_t plain_size = MIN(log->written.size - start, CODED_FRAME_SIZE);
    return (double)entry->offset + (double)(entry->size * (at - start)) / (double)plain_size;
}

double datafile_share(const struct datafile *log, uint64_t at, uint64_t size)
{
    return stored_offset(log, at + size) - stored_offset(log, at);
}

/* Writes after the last frame. */
static int write_out(struct datafile *log, struct iovec *parts, int count)
{
    uint64_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    if (!size)
        return 0;
    int error = volume_check_room(log->disk, size);
    int descriptor = error ? error : volume_file_pin(log->disk, &log->file, true);
    if (descriptor < 0)
        return descriptor;
    if (log->durable)
        volume_file_expect(log->disk, &log->file, log->written.stored, size);
    if (write_all_at(descriptor, parts, count, log->written.stored) < 0)
        error = system_error("write data/" DATA_FILE_NAME, (unsigned long long)log->file.id);
    uint64_t behind = (log->written.stored + size) / RAW_FRAME_SIZE * RAW_FRAME_SIZE;
    if (!error && log->durable && behind >= log->flushed + WRITE_BEHIND) {
        /* Only a hint: it waits for nothing, so it takes no error from the sync that follows. */
        sync_file_range(descriptor, log->flushed, behind - log->flushed, SYNC_FILE_RANGE_WRITE);
        log->flushed = behind;
    }
    volume_file_unpin(log->disk, &log->file);
    return error;
}

/* The first of the two parts holds whole frames, unless the second is empty. */
static int write_raw(struct datafile *log, struct iovec parts[2])
{
    uint64_t size = 0;
    for (int i = 0; i < 2; i++) {
        for (size_t at = 0; at < parts[i].iov_len; at += RAW_FRAME_SIZE) {
            uint64_t number = (log->written.size + size + at) / RAW_FRAME_SIZE;
            uint32_t sum =
                frame_checksum(frame_seed(log, number, false), (char *)parts[i].iov_base + at,
                               MIN(parts[i].iov_len - at, RAW_FRAME_SIZE));
            buffer_append(&log->table, &sum, sizeof sum);
        }
        size += parts[i].iov_len;
    }
    int error = buffer_status(&log->table);
    if (!error)
        error = write_out(log, parts, 2);
    log->written.size += size;
    log->written.stored += size;
    return error;
}

static int write_coded(struct datafile *log, const char *bytes, size_t size)
{
    if (!size)
        return 0;
    AUTO_CODEC codec = frame_codec(log);
    AUTO_FREE uint8_t *batch =
        malloc(MIN(howmany(size, CODED_FRAME_SIZE), CODED_BATCH) * CODED_FRAME_MAX);
    if (!batch)
        return out_of_memory();
    for (size_t done = 0; done < size;) {
        size_t filled = 0;
        for (int i = 0; i < CODED_BATCH && done < size; i++) {
            size_t step = MIN(size - done, CODED_FRAME_SIZE);
            struct coded_frame frame = {.number = log->written.size / CODED_FRAME_SIZE,
                                        .bytes = batch + filled};
            int error = codec_encode(&codec, bytes + done, step, &frame);
            if (error)
                return error;
            uint32_t seed = frame_seed(log, frame.number, frame.compressed);
            struct coded_entry entry = {log->written.stored + filled, frame.size, frame.compressed,
                                        frame_checksum(seed, frame.bytes, frame.size)};
            buffer_append(&log->table, &entry, sizeof entry);
            filled += frame.size;
            log->written.size += step;
            done += step;
        }
        int error = write_out(log, &(struct iovec){batch, filled}, 1);
        if (error)
            return error;
        log->written.stored += filled;
    }
    return buffer_status(&log->table);
}

/* Writes the tail, and then `more`, as frames. */
static int write_frames(struct datafile *log, const void *more, size_t size)
{
    int error;
    if (log->coded) {
        error = write_coded(log, log->tail.data, log->tail.size);
        if (!error)
            error = write_coded(log, more, size);
    } else {
        struct iovec parts[] = {{log->tail.data, log->tail.size}, {(void *)more, size}};
        error = write_raw(log, parts);
    }
    buffer_truncate(&log->tail, 0);
    return error;
}

int datafile_append(struct datafile *log, const void *bytes, size_t size)
{
    if (log->tail.size + size < TAIL_SIZE)
        return buffer_append(&log->tail, bytes, size);
    size_t fill = roundup(log->tail.size, frame_size(log)) - log->tail.size;
    size_t left = (size - fill) % frame_size(log);
    int error = buffer_append(&log->tail, bytes, fill);
    if (!error)
        error = write_frames(log, (const char *)bytes + fill, size - fill - left);
    return error ? error : buffer_append(&log->tail, (const char *)bytes + size - left, left);
}

int datafile_cut(struct datafile *log)
{
    static const char zeros[RAW_FRAME_SIZE];
    /* A raw frame is padded on the disk; a short coded one reads as if it were. */
    size_t padding = roundup(log->tail.size, RAW_FRAME_SIZE) - log->tail.size;
    int error = log->coded ? 0 : buffer_append(&log->tail, zeros, padding);
    if (!error)
        error = write_frames(log, NULL, 0);
    log->written.size = roundup(log->written.size, frame_size(log));
    return error;
}

int datafile_finish(struct datafile *log)
{
    return write_frames(log, NULL, 0);
}

int datafile_seal(struct datafile *log)
{
    int error = write_out(log, &(struct iovec){log->table.data, log->table.size}, 1);
    if (error)
        return error;
    log->table_checksum = frame_checksum(0, log->table.data, log->table.size);
    buffer_free(&log->table);
    buffer_free(&log->tail);
    log->sealed = true;
    return 0;
}

int datafile_sync(struct datafile *log)
{
    if (!log->file.exists)
        return 0;
    bool doubtful;
    int error = volume_file_sync(log->disk, &log->file, &doubtful);
    if (!error && doubtful)
        error = datafile_verify(log, &(uint64_t){0});
    return datafile_reader_error(error);
}

const void *datafile_table_since(const struct datafile *log, struct datafile_mark mark,
                                 size_t *size)
{
    size_t start = frame_table_size(log, mark.size);
    *size = log->table.size - start;
    return buffer_text(&log->table) + start;
}

void datafile_reset(struct datafile *log)
{
    if (log->sealed)
        cache_forget(log->disk->windows, log->file.id, &log->windows);
    buffer_free(&log->table);
    buffer_free(&log->tail);
    log->written = (struct datafile_mark){0};
    log->flushed = 0;
    log->sealed = false;
}

int datafile_restore(struct datafile *log, struct datafile_mark mark, const void *table,
                     size_t size)
{
    if (mark.size % frame_size(log) || log->table.size + size != frame_table_size(log, mark.size))
        return -EUCLEAN;
    log->written = mark;
    log->flushed = mark.stored;
    return buffer_append(&log->table, table, size);
}

int datafile_trim(struct datafile *log, uint64_t stored)
{
    if (!log->file.exists)
        return 0;
    if (!stored)
        return volume_file_delete(log->disk, &log->file);
    int descriptor = volume_file_pin(log->disk, &log->file, false);
    if (descriptor < 0)
        return descriptor;
    int error = 0;
    /* A file that is too short is damaged, and stays so. */
    if (lseek(descriptor, 0, SEEK_END) > (off_t)stored && ftruncate(descriptor, stored) < 0)
        error = system_error("shorten data/" DATA_FILE_NAME, (unsigned long long)log->file.id);
    volume_file_unpin(log->disk, &log->file);
    return error;
}
