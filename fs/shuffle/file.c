#include "fs/shuffle/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/metrics.h"

enum { ZEROS_SIZE = 64 * 1024, COMPARE_STEP = 4096 };

bool file_is_control(const char *name)
{
    static const char *const names[] = {".data", ".index", ".checksums", ".header", ".state"};
    for (size_t i = 0; name[0] == '.' && i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

bool file_is_visible(const struct attempt *attempt, const char *name)
{
    return attempt->tag || !strcmp(name, ".state");
}

static void destroy(struct object *object)
{
    extents_truncate(&((struct file *)object)->extents, 0);
}

struct file *file_new(struct attempt *attempt, const char *name, struct owner owner)
{
    struct file *file = object_new(attempt->object.catalog, &attempt->object, OBJECT_FILE,
                                   sizeof *file, name, owner);
    if (!file)
        return NULL;
    file->object.destroy = destroy;
    file->replays = attempt->replays;
    file_set_owner(file, owner);
    return file;
}

void file_set_owner(struct file *file, struct owner owner)
{
    owner.mode &= ~(S_ISUID | S_ISGID);
    file->object.owner = owner;
}

void file_link(struct file *file)
{
    RB_INSERT(object_names, &attempt_of(file)->files, &file->object);
    attempt_of(file)->file_count++;
}

void file_unlink(struct file *file)
{
    struct attempt *attempt = attempt_of(file);
    if (file->changed)
        TAILQ_REMOVE(&attempt->changed_files, file, in_changed);
    /* If this runs out of memory, the next checkpoint finds out. */
    if (file->key)
        buffer_append(&attempt->deleted_keys, &file->key, sizeof file->key);
    RB_REMOVE(object_names, &attempt->files, &file->object);
    attempt->file_count--;
    file->object.gone = true;
    object_drop(file);
}

void file_mark_changed(struct file *file)
{
    if (file->changed || file->object.gone)
        return;
    file->changed = true;
    file->written_from = UINT64_MAX;
    file->shrunk_to = file->size;
    TAILQ_INSERT_TAIL(&attempt_of(file)->changed_files, file, in_changed);
}

/* In place, a second create means a second run, unless the first left the file empty and closed. */
static int create_again(struct attempt *attempt, struct file *file)
{
    bool is_used = file->size || attempt_await_writers(attempt, file) || file->size;
    int error = attempt_check(attempt);
    if (error || !is_used)
        return error;
    attempt_fail(attempt, refuse(ECANCELED,
                                 "'%s' was created twice in an attempt written in place; begin a "
                                 "rerun with .abort, or use MAP.TAG",
                                 file->object.name));
    return -EEXIST;
}

int file_create(struct attempt *attempt, const char *name, struct owner owner, struct file **made)
{
    int error = object_check(attempt) ?: attempt_check(attempt);
    if (error)
        return error;
    struct file *file = file_named(attempt, name);
    if (file) {
        *made = object_hold(file);
        return file_is_visible(attempt, name) ? -ESTALE : create_again(attempt, file);
    }
    if (attempt->file_count >= ATTEMPT_FILES_MAX)
        return attempt_fail(attempt, refuse(EMLINK,
                                            "an attempt holds at most %d files; write "
                                            ".data and .index instead",
                                            ATTEMPT_FILES_MAX));
    if (!(file = file_new(attempt, name, owner)))
        return attempt_fail(attempt, out_of_memory());
    file_link(file);
    file_mark_changed(file);
    *made = object_hold(file);
    return 0;
}

static bool is_for_writing(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY;
}

int file_open(struct file *file, int flags)
{
    struct attempt *attempt = attempt_of(file);
    int error = object_check(file) ?: attempt_check(attempt);
    if (!error && (flags & O_TRUNC))
        error = file_truncate(file, 0);
    if (error)
        return error;
    file->writers += is_for_writing(flags);
    attempt->writers += is_for_writing(flags);
    return 0;
}

void file_close(struct file *file, int flags)
{
    struct attempt *attempt = attempt_of(file);
    file->writers -= is_for_writing(flags);
    attempt->writers -= is_for_writing(flags);
    pthread_cond_broadcast(&attempt->writer_left);
}

static int check_size(struct file *file, uint64_t size)
{
    struct attempt *attempt = attempt_of(file);
    int error = attempt_check(attempt);
    if (!error && size > FILE_SIZE_MAX)
        return attempt_fail(attempt, refuse(EFBIG,
                                            "'%s' would reach 1 TiB, holes included, which "
                                            "is the limit; split it",
                                            file->object.name));
    return error;
}

/* To add a line to a file, the kernel sends its last page again. Returns how much is old. */
static size_t count_resent(struct file *file, uint64_t offset, const char *bytes, size_t size)
{
    uint64_t overlap = offset < file->size ? file->size - offset : 0;
    if (overlap > MIN(size, (size_t)getpagesize()))
        return 0;
    char old[COMPARE_STEP];
    for (size_t done = 0; done < overlap; done += sizeof old) {
        size_t step = MIN(overlap - done, sizeof old);
        if (file_read(file, offset + done, step, old) < 0 || memcmp(old, bytes + done, step) != 0)
            return 0;
    }
    return overlap;
}

int file_write(struct file *file, uint64_t offset, const char *bytes, size_t size)
{
    struct attempt *attempt = attempt_of(file);
    int error = check_size(file, offset + size);
    if (error)
        return error;
    size_t resent = count_resent(file, offset, bytes, size);
    if (resent == size)
        return 0;
    struct extent extent = {.offset = offset + resent,
                            .size = size - resent,
                            .at = datafile_size(attempt->log),
                            .has_sums = true};
    content_sums_update(&extent.sums, bytes + resent, extent.size);
    error = datafile_append(attempt->log, bytes + resent, extent.size) ?:
            attempt_charge(attempt, datafile_footprint(attempt->log)) ?:
            extents_put(&file->extents, &extent);
    if (error)
        return attempt_fail(attempt, error);
    file_mark_changed(file);
    file->written_from = MIN(file->written_from, extent.offset);
    file->size = MAX(file->size, offset + size);
    metrics_add(&metrics.written_bytes, extent.size);
    folder_note_use(&attempt->object, 0);
    return 0;
}

int file_truncate(struct file *file, uint64_t size)
{
    int error = check_size(file, size);
    if (error)
        return error;
    file_mark_changed(file);
    extents_truncate(&file->extents, size);
    file->shrunk_to = MIN(file->shrunk_to, size);
    file->size = size;
    folder_note_use(&file->object, 0);
    return 0;
}

int file_rename(struct file *file, const char *name)
{
    struct attempt *attempt = attempt_of(file);
    struct file *replaced = file_named(attempt, name);
    if (replaced == file)
        return 0;
    char *copy = strdup(name);
    if (!copy)
        return out_of_memory();
    if (replaced)
        file_unlink(replaced);
    RB_REMOVE(object_names, &attempt->files, &file->object);
    free(file->object.name);
    file->object.name = copy;
    RB_INSERT(object_names, &attempt->files, &file->object);
    file_mark_changed(file);
    return 0;
}

int file_each_piece(struct file *file, uint64_t offset, uint64_t size, piece_visitor *visit,
                    void *context)
{
    struct extent *extent = extents_from(&file->extents, offset);
    for (uint64_t end = offset + size, step; offset < end; offset += step) {
        uint64_t at = IN_HOLE;
        if (extent && extent->offset <= offset) {
            at = extent->at + (offset - extent->offset);
            step = MIN(end, extent->offset + extent->size) - offset;
            extent = offset + step < end ? extents_next(extent) : NULL;
        } else {
            step = MIN(end, extent ? extent->offset : end) - offset;
        }
        int error = visit(context, at, step);
        if (error)
            return error;
    }
    return 0;
}

struct copying {
    struct datafile *log;
    char *into;
};

static int copy_piece(void *context, uint64_t at, uint64_t size)
{
    struct copying *copying = context;
    char *into = copying->into;
    copying->into += size;
    if (at != IN_HOLE)
        return datafile_read(copying->log, at, size, into);
    memset(into, 0, size);
    return 0;
}

ssize_t file_read(struct file *file, uint64_t offset, size_t size, char *into)
{
    struct attempt *attempt = attempt_of(file);
    if (file->replays != attempt->replays)
        return refuse(ECANCELED, "the attempt was rolled back; open the file again");
    size = offset < file->size ? MIN(size, file->size - offset) : 0;
    int error = (attempt->published ? 0 : attempt_check(attempt))
                    ?: file_each_piece(file, offset, size, copy_piece,
                                       &(struct copying){attempt->log, into});
    return error ? error : (ssize_t)size;
}

struct scanning {
    struct datafile_cursor *cursor;
    bytes_visitor *visit;
    void *context;
};

static int scan_piece(void *context, uint64_t at, uint64_t size)
{
    static const char zeros[ZEROS_SIZE];
    struct scanning *scanning = context;
    for (uint64_t done = 0; done < size;) {
        const char *bytes = zeros;
        ssize_t step = at == IN_HOLE
                           ? (ssize_t)MIN(size - done, sizeof zeros)
                           : datafile_cursor_peek(scanning->cursor, at + done, size - done, &bytes);
        int error = step < 0 ? step : scanning->visit(scanning->context, bytes, step);
        if (error)
            return error;
        done += step;
    }
    return 0;
}

int file_scan(struct file *file, struct datafile_cursor *cursor, uint64_t offset, uint64_t size,
              bytes_visitor *visit, void *context)
{
    return file_each_piece(file, offset, size, scan_piece,
                           &(struct scanning){cursor, visit, context});
}

struct summing {
    struct file *file;
    struct datafile_cursor *cursor;
    enum checksum algorithm;
    uint64_t offset;
    uint32_t *sum;
};

static int sum_bytes(void *context, const char *bytes, size_t size)
{
    struct summing *summing = context;
    *summing->sum = checksum_update(summing->algorithm, *summing->sum, bytes, size);
    return 0;
}

static int sum_piece(void *context, uint64_t at, uint64_t size)
{
    struct summing *summing = context;
    struct extent *extent = extents_from(&summing->file->extents, summing->offset);
    summing->offset += size;
    if (at == IN_HOLE)
        *summing->sum = checksum_add_zeros(summing->algorithm, *summing->sum, size);
    else if (summing->algorithm == CHECKSUM_CRC32 && extent->has_sums && extent->size == size)
        *summing->sum = checksum_join_crc32(*summing->sum, extent->sums.crc32, size);
    else
        return scan_piece(&(struct scanning){summing->cursor, sum_bytes, summing}, at, size);
    return 0;
}

int file_checksum(struct file *file, struct datafile_cursor *cursor, uint64_t offset, uint64_t size,
                  enum checksum algorithm, uint32_t *sum)
{
    return file_each_piece(file, offset, size, sum_piece,
                           &(struct summing){file, cursor, algorithm, offset, sum});
}

static int sum_content_bytes(void *sums, const char *bytes, size_t size)
{
    content_sums_update(sums, bytes, size);
    return 0;
}

struct content_summing {
    struct file *file;
    struct datafile_cursor *cursor;
    uint64_t offset;
    struct content_sums *sums;
};

static int sum_content_piece(void *context, uint64_t at, uint64_t size)
{
    struct content_summing *summing = context;
    struct content_sums *sums = summing->sums;
    const struct extent *extent = extents_from(&summing->file->extents, summing->offset);
    summing->offset += size;
    if (at == IN_HOLE) {
        sums->crc64 = crc64_add_zeros(sums->crc64, size);
        sums->crc32 = checksum_add_zeros(CHECKSUM_CRC32, sums->crc32, size);
        return 0;
    }
    if (!extent->has_sums || extent->size != size)
        return scan_piece(&(struct scanning){summing->cursor, sum_content_bytes, sums}, at, size);
    content_sums_join(sums, extent->sums, size);
    return 0;
}

int file_sum_content(struct file *file, struct datafile_cursor *cursor, uint64_t offset,
                     uint64_t size, struct content_sums *sums)
{
    return file_each_piece(file, offset, size, sum_content_piece,
                           &(struct content_summing){file, cursor, offset, sums});
}
