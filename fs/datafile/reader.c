/* Reading a log: no byte leaves here unverified. */
#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/io.h"
#include "fs/base/metrics.h"
#include "fs/datafile/format.h"

enum {
    RAW_BATCH = 256, /* frames in one read */
    CODED_BATCH = 16,
    CURSOR_STEP = 256 * 1024,
    WINDOW_MIN = 256,
    WINDOW_MAX = CODED_FRAME_SIZE,
    PREFETCH_MAX = 256 * 1024,
};

#define REMEDY "release the map and run it again"

/* A read that is under way: the file is pinned. */
struct reading {
    struct datafile *log;
    int descriptor;
    struct codec codec;
};

static int damaged(const struct datafile *log, const char *how, uint64_t offset)
{
    metrics_add(&metrics.checksum_failures, 1);
    return refuse(EUCLEAN, "data/" DATA_FILE_NAME " is damaged: %s at byte %llu; " REMEDY,
                  (unsigned long long)log->file.id, how, (unsigned long long)offset);
}

static int unreadable(int error)
{
    return refuse(error == -ENOENT ? EUCLEAN : EIO, "%s; if it lasts, " REMEDY, error_text());
}

static int check_read(const struct datafile *log, ssize_t got, size_t size, uint64_t offset)
{
    if (got < 0) {
        return unreadable(
            system_error("read data/" DATA_FILE_NAME, (unsigned long long)log->file.id));
    }
    return (size_t)got == size ? 0 : damaged(log, "it is cut short", offset + got);
}

static int read_stored(const struct reading *reading, uint64_t offset, size_t size, void *into)
{
    return check_read(reading->log, read_all_at(reading->descriptor, into, size, offset), size,
                      offset);
}

static int read_table(const struct reading *reading, uint64_t first, size_t count, void *into)
{
    const struct datafile *log = reading->log;
    size_t entry = frame_entry_size(log);
    if (log->sealed)
        return read_stored(reading, log->written.stored + first * entry, count * entry, into);
    memcpy(into, log->table.data + first * entry, count * entry);
    return 0;
}

/* The wanted bytes go straight to the caller; only the ends of the outer frames go elsewhere. */
static int read_raw(const struct reading *reading, uint64_t at, size_t size, char *into)
{
    const struct datafile *log = reading->log;
    uint64_t first = at / RAW_FRAME_SIZE, start = first * RAW_FRAME_SIZE;
    uint64_t end = MIN(roundup(at + size, RAW_FRAME_SIZE), log->written.size);
    size_t count = howmany(end - start, RAW_FRAME_SIZE);
    char before[RAW_FRAME_SIZE], after[RAW_FRAME_SIZE];
    struct iovec parts[] = {{before, at - start}, {into, size}, {after, end - at - size}};
    uint32_t sums[RAW_BATCH];
    int error = read_table(reading, first, count, sums);
    if (error)
        return error;
    ssize_t got = TEMP_FAILURE_RETRY(preadv(reading->descriptor, parts, 3, start));
    if ((error = check_read(log, got, end - start, start)))
        return error;
    for (size_t i = 0; i < count; i++) {
        uint64_t frame = start + i * RAW_FRAME_SIZE, from = MAX(frame, at);
        uint32_t sum = frame_seed(log, first + i, false);
        if (i == 0)
            sum = frame_checksum(sum, before, parts[0].iov_len);
        sum =
            frame_checksum(sum, into + (from - at), MIN(frame + RAW_FRAME_SIZE, at + size) - from);
        if (i == count - 1)
            sum = frame_checksum(sum, after, parts[2].iov_len);
        if (sum != sums[i])
            return damaged(log, "a checksum fails", frame);
    }
    return 0;
}

static int decode_frame(struct reading *reading, const struct coded_entry *entry,
                        const struct coded_frame *frame, void *plain)
{
    uint32_t seed = frame_seed(reading->log, frame->number, frame->compressed);
    if (frame_checksum(seed, frame->bytes, frame->size) != entry->checksum)
        return damaged(reading->log, "a checksum fails", entry->offset);
    int error = codec_decode(&reading->codec, frame, plain);
    return error == -EBADMSG ? damaged(reading->log, "a frame was changed", entry->offset) : error;
}

static int read_coded(struct reading *reading, uint64_t at, size_t size, char *into)
{
    uint64_t first = at / CODED_FRAME_SIZE;
    size_t count = howmany(at + size, CODED_FRAME_SIZE) - first;
    struct coded_entry entries[CODED_BATCH] = {0};
    int error = read_table(reading, first, count, entries);
    if (error)
        return error;
    uint64_t start = entries[0].offset, stored = 0;
    for (size_t i = 0; i < count; stored += entries[i++].size)
        if (start > reading->log->written.stored || entries[i].offset != start + stored)
            return damaged(reading->log, "its frame table is wrong", reading->log->written.stored);
    AUTO_FREE uint8_t *bytes = malloc(stored + 1);
    if (!bytes)
        return out_of_memory();
    error = read_stored(reading, start, stored, bytes);
    for (size_t i = 0; i < count && !error; i++) {
        struct coded_frame frame = {first + i, bytes + (entries[i].offset - start), entries[i].size,
                                    entries[i].compressed};
        size_t skip = i ? 0 : at % CODED_FRAME_SIZE, step = MIN(size, CODED_FRAME_SIZE - skip);
        char whole[CODED_FRAME_SIZE];
        error = decode_frame(reading, &entries[i], &frame, step == sizeof whole ? into : whole);
        if (!error && step != sizeof whole)
            memcpy(into, whole + skip, step);
        into += step;
        size -= step;
    }
    return error;
}

static int read_frames(struct datafile *log, uint64_t at, size_t size, char *into)
{
    if (!size)
        return 0;
    if (!log->file.exists)
        return damaged(log, "it is missing", at);
    struct reading reading = {log, volume_file_pin(log->disk, &log->file, false), frame_codec(log)};
    if (reading.descriptor < 0)
        return unreadable(reading.descriptor);
    size_t batch = frame_size(log) * (log->coded ? CODED_BATCH : RAW_BATCH);
    int error = 0;
    for (size_t done = 0, step; done < size && !error; done += step) {
        step = MIN(size - done, batch - (at + done) % frame_size(log));
        error = log->coded ? read_coded(&reading, at + done, step, into + done)
                           : read_raw(&reading, at + done, step, into + done);
    }
    codec_free(&reading.codec);
    volume_file_unpin(log->disk, &log->file);
    return error;
}

/* A power of two, small enough that each log of its company can keep one. Larger windows would all
 * be evicted before the next reducer came. */
static size_t window_size_for(const struct datafile *log, enum read_kind kind)
{
    size_t share = CACHE_BYTES / (kind == READ_ONCE ? 2 : 8), size = WINDOW_MAX;
    size_t company = atomic_load_explicit(&log->company, memory_order_relaxed);
    while (size > WINDOW_MIN && size * company > share)
        size /= 2;
    return size;
}

static int read_in_window(struct datafile *log, size_t window_size, uint64_t at, size_t size,
                          char *into, enum read_kind kind)
{
    uint64_t start = at & ~(window_size - 1);
    /* No two windows have the same middle, whatever their sizes. */
    struct cache_key key = {log->file.id, start + window_size / 2};
    if (!size || cache_read(log->disk->windows, key, at - start, size, into, kind))
        return 0;
    window_size = MIN(log->written.size - start, window_size);
    struct cache_entry *window = malloc(sizeof *window + window_size);
    if (!window || read_frames(log, start, window_size, window->bytes)) {
        /* The damage may be in a neighbour's frame. */
        free(window);
        return read_frames(log, at, size, into);
    }
    window->key = key;
    window->size = window_size;
    window->unread = window_size - (kind == READ_ONCE ? size : 0);
    memcpy(into, window->bytes + (at - start), size);
    cache_add(log->disk->windows, window, &log->windows);
    return 0;
}

static int read_range(struct datafile *log, uint64_t at, size_t size, char *bytes,
                      enum read_kind kind)
{
    if (at > datafile_size(log) || size > datafile_size(log) - at)
        return damaged(log, "its index points past the end", at);
    if (!log->sealed) {
        size_t in_file = at < log->written.size ? MIN(size, log->written.size - at) : 0;
        if (size > in_file)
            memcpy(bytes + in_file, log->tail.data + (at + in_file - log->written.size),
                   size - in_file);
        return read_frames(log, at, in_file, bytes);
    }
    /* Much of a window is cheaper to read than to copy twice, unless that means decoding a frame
     * that the next reducer needs too. */
    size_t window = window_size_for(log, kind);
    if (size >= window / 2 && (!log->coded || window < CODED_FRAME_SIZE))
        return read_frames(log, at, size, bytes);
    /* Windows that are wanted whole are not worth keeping; their ragged ends are. */
    size_t head = MIN(size, -at & (window - 1));
    size_t middle = (size - head) & ~(window - 1), rest = head + middle;
    int error = read_in_window(log, window, at, head, bytes, kind);
    if (!error)
        error = read_frames(log, at + head, middle, bytes + head);
    return error ? error : read_in_window(log, window, at + rest, size - rest, bytes + rest, kind);
}

int datafile_read(struct datafile *log, uint64_t at, size_t size, void *into)
{
    return datafile_reader_error(read_range(log, at, size, into, READ_ONCE));
}

int datafile_read_index(struct datafile *log, uint64_t at, size_t size, void *into)
{
    return datafile_reader_error(read_range(log, at, size, into, READ_AGAIN));
}

void datafile_prefetch_end(struct datafile *log, uint64_t size)
{
    int descriptor =
        size && size < PREFETCH_MAX ? volume_file_pin(log->disk, &log->file, false) : -1;
    if (descriptor < 0)
        return;
    uint64_t start = log->written.stored - MIN(log->written.stored, size + WINDOW_MAX);
    posix_fadvise(descriptor, start, PREFETCH_MAX, POSIX_FADV_WILLNEED);
    volume_file_unpin(log->disk, &log->file);
}

static int verify_table(struct datafile *log, char *scratch)
{
    struct reading reading = {.log = log,
                              .descriptor = volume_file_pin(log->disk, &log->file, false)};
    if (reading.descriptor < 0)
        return unreadable(reading.descriptor);
    uint64_t size = frame_table_size(log, log->written.size);
    uint32_t sum = 0;
    int error = 0;
    for (uint64_t at = 0; at < size && !error; at += CURSOR_STEP) {
        size_t step = MIN(size - at, CURSOR_STEP);
        if (!(error = read_stored(&reading, log->written.stored + at, step, scratch)))
            sum = frame_checksum(sum, scratch, step);
    }
    volume_file_unpin(log->disk, &log->file);
    if (!error && sum != log->table_checksum)
        return damaged(log, "its frame table is not the committed one", log->written.stored);
    return error;
}

int datafile_verify(struct datafile *log, uint64_t *sound_size)
{
    *sound_size = 0;
    if (!log->written.size)
        return 0;
    AUTO_BUFFER room = {0};
    char *scratch = buffer_extend(&room, CURSOR_STEP);
    if (!scratch)
        return out_of_memory();
    int error = log->sealed ? verify_table(log, scratch) : 0;
    for (size_t step = CURSOR_STEP; !error && *sound_size < log->written.size;) {
        size_t size = MIN(log->written.size - *sound_size, step);
        error = read_frames(log, *sound_size, size, scratch);
        if (!error) {
            *sound_size += size;
        } else if (error == -EUCLEAN && step > frame_size(log)) {
            step = frame_size(log);
            error = 0;
        }
    }
    return error;
}

ssize_t datafile_cursor_peek(struct datafile_cursor *cursor, uint64_t at, uint64_t size,
                             const char **bytes)
{
    struct datafile *log = cursor->log;
    uint64_t end = cursor->start + cursor->bytes.size;
    if (at < cursor->start || at >= end) {
        /* Reading ahead doubles while the reader keeps close, and stops when it jumps. */
        uint64_t ahead = at >= end && at - end < frame_size(log) ? 2 * cursor->bytes.size : 0;
        end = at + MIN(MAX(size, ahead), CURSOR_STEP);
        end = MAX(MIN(roundup(end, frame_size(log)), datafile_size(log)), at + 1);
        cursor->start = at - at % frame_size(log);
        buffer_truncate(&cursor->bytes, 0);
        char *room = buffer_extend(&cursor->bytes, end - cursor->start);
        int error =
            room ? datafile_read(log, cursor->start, end - cursor->start, room) : out_of_memory();
        if (error) {
            buffer_truncate(&cursor->bytes, 0);
            return error;
        }
    }
    *bytes = cursor->bytes.data + (at - cursor->start);
    return MIN(size, end - at);
}

void datafile_cursor_free(struct datafile_cursor *cursor)
{
    buffer_free(&cursor->bytes);
}
