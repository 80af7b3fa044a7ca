#include "fs/volume/volume.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/datafile/cache.h"

enum {
    NAME_LENGTH = 16,
    SPARE_DESCRIPTORS = 32, /* for SQLite, FUSE and the log */
    OPEN_FILES_MIN = 4,
    OPEN_FILES_MAX = 16384,
    DEFAULT_RESERVE_MIN = 256 << 10,
    DEFAULT_RESERVE_MAX = 64 << 20,
    WORTH_ALLOCATING = 128 << 10,
};

struct file_name {
    char text[NAME_LENGTH + 1];
};

static struct file_name name_of(const struct volume_file *file)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, DATA_FILE_NAME, (unsigned long long)file->id);
    return name;
}

static int sync_folder(void *context)
{
    struct volume *disk = context;
    return fsync(disk->folder) < 0 ? -errno : 0;
}

static int descriptors_to_spare(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return OPEN_FILES_MIN;
    return MAX((int)MIN(limit.rlim_cur, OPEN_FILES_MAX) - SPARE_DESCRIPTORS, OPEN_FILES_MIN);
}

int volume_open(struct volume *disk, int store, bool read_only, uint64_t reserve)
{
    *disk = (struct volume){.read_only = read_only,
                            .last_id = clock_now() / 1000,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .unpinned = PTHREAD_COND_INITIALIZER,
                            .open_limit = descriptors_to_spare()};
    TAILQ_INIT(&disk->idle);
    TAILQ_INIT(&disk->trash);
    shared_sync_init(&disk->folder_sync, sync_folder, disk);
    disk->folder = openat(store, "data", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (disk->folder < 0)
        return system_error("open the store's data folder");
    struct statfs kind;
    disk->allocates_ahead = !fstatfs(disk->folder, &kind) && kind.f_type == EXT4_SUPER_MAGIC;
    struct statvfs space;
    int error = volume_space(disk, &space);
    if (error)
        return error;
    uint64_t hundredth = space.f_blocks * space.f_frsize / 100;
    disk->reserve = reserve != DEFAULT_RESERVE
                        ? reserve
                        : MIN(MAX(hundredth, DEFAULT_RESERVE_MIN), DEFAULT_RESERVE_MAX);
    disk->windows = cache_new();
    return disk->windows ? 0 : out_of_memory();
}

void volume_close(struct volume *disk)
{
    struct volume_file *file, *next;
    TAILQ_FOREACH_SAFE(file, &disk->trash, link, next)
        free(file);
    cache_free(disk->windows);
    keys_free(&disk->keys);
    cleanup_close(&disk->folder);
}

int volume_list(struct volume *disk, struct buffer *ids)
{
    AUTO_CLOSE int folder = openat(disk->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[32 * 1024];
    ssize_t size = -1;
    while (folder >= 0 && (size = getdents64(folder, entries, sizeof entries)) > 0) {
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
            const char *name = ((struct dirent64 *)at)->d_name;
            if (strspn(name, "0123456789abcdef") != NAME_LENGTH || name[NAME_LENGTH] ||
                name[0] != '0')
                continue;
            uint64_t id = strtoull(name, NULL, 16);
            buffer_append(ids, &id, sizeof id);
        }
    }
    return size < 0 ? system_error("list the store's data folder") : buffer_status(ids);
}

int volume_space(struct volume *disk, struct statvfs *space)
{
    if (fstatvfs(disk->folder, space) < 0)
        return system_error("measure the store's disk");
    space->f_bavail -= MIN(space->f_bavail, howmany(disk->reserve, space->f_frsize));
    return 0;
}

int volume_check_room(struct volume *disk, uint64_t size)
{
    struct statvfs space;
    int error = volume_space(disk, &space);
    /* Some filesystems, such as ramfs, report no size at all. */
    if (!error && space.f_blocks && space.f_bavail * space.f_frsize < size)
        return refuse(ENOSPC, "the store's disk is full, but for its reserve; release a shuffle "
                              "or make room");
    return error;
}

uint64_t volume_new_id(struct volume *disk)
{
    return ++disk->last_id;
}

void volume_note_id(struct volume *disk, uint64_t id)
{
    if (id > disk->last_id)
        disk->last_id = id;
}

/* The store's lock is held. */
static void close_idle(struct volume *disk, struct volume_file *file)
{
    TAILQ_REMOVE(&disk->idle, file, link);
    close(file->descriptor);
    file->descriptor = -1;
    file->closed_unsynced |= file->unsynced;
    disk->open_files--;
}

/* The store's lock is held, and is let go during the open, which may wait for the disk. */
static int open_pinned(struct volume *disk, struct volume_file *file)
{
    int flags = disk->read_only ? O_RDONLY : O_RDWR | (file->exists ? 0 : O_CREAT | O_EXCL);
    disk->open_files++;
    file->opening = true;
    pthread_mutex_unlock(&disk->lock);
    int result = openat(disk->folder, name_of(file).text, flags | O_CLOEXEC, 0600);
    if (result < 0) {
        result = system_error("open data/%s", name_of(file).text);
    } else if (!file->exists) {
        file->exists = true;
        file->name_ticket = shared_sync_ticket(&disk->folder_sync);
    }
    pthread_mutex_lock(&disk->lock);
    file->opening = false;
    if (result < 0) {
        disk->open_files--;
    } else {
        file->descriptor = result;
        file->pins = 1;
    }
    pthread_cond_broadcast(&disk->unpinned);
    return result;
}

int volume_file_pin(struct volume *disk, struct volume_file *file, bool to_write)
{
    HOLD(&disk->lock);
    file->unsynced |= to_write;
    while (file->descriptor < 0) {
        if (!file->opening && disk->open_files < disk->open_limit)
            return open_pinned(disk, file);
        if (!file->opening && !TAILQ_EMPTY(&disk->idle))
            close_idle(disk, TAILQ_FIRST(&disk->idle));
        else
            pthread_cond_wait(&disk->unpinned, &disk->lock);
    }
    if (file->pins++ == 0)
        TAILQ_REMOVE(&disk->idle, file, link);
    return file->descriptor;
}

void volume_file_unpin(struct volume *disk, struct volume_file *file)
{
    HOLD(&disk->lock);
    if (--file->pins == 0) {
        TAILQ_INSERT_TAIL(&disk->idle, file, link);
        pthread_cond_broadcast(&disk->unpinned);
    }
}

/* ext4 otherwise books the space a page at a time, which takes a sixth of a large write. */
void volume_file_expect(const struct volume *disk, const struct volume_file *file, uint64_t offset,
                        uint64_t size)
{
    if (disk->allocates_ahead && size >= WORTH_ALLOCATING)
        fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, offset, size);
}

int volume_file_sync(struct volume *disk, struct volume_file *file, bool *doubtful)
{
    int descriptor = volume_file_pin(disk, file, false);
    if (descriptor < 0)
        return descriptor;
    int error = fdatasync(descriptor) < 0 ? system_error("sync data/%s", name_of(file).text) : 0;
    {
        HOLD(&disk->lock);
        *doubtful = file->closed_unsynced;
        file->unsynced = file->closed_unsynced = false;
    }
    volume_file_unpin(disk, file);
    if (error)
        return error;
    error = shared_sync_await(&disk->folder_sync, file->name_ticket);
    if (!error)
        return 0;
    file->name_ticket = shared_sync_ticket(&disk->folder_sync);
    return refuse(-error, "cannot sync the store's data folder: %s", strerror(-error));
}

int volume_file_delete(struct volume *disk, struct volume_file *file)
{
    {
        HOLD(&disk->lock);
        if (file->descriptor >= 0)
            close_idle(disk, file);
        file->unsynced = file->closed_unsynced = false;
    }
    if (unlinkat(disk->folder, name_of(file).text, 0) < 0 && errno != ENOENT)
        return system_error("delete data/%s", name_of(file).text);
    file->exists = false;
    return 0;
}

void volume_file_retire(struct volume *disk, struct volume_file *file, bool discard)
{
    discard = discard && file->exists && !disk->read_only;
    {
        HOLD(&disk->lock);
        if (file->descriptor >= 0)
            close_idle(disk, file);
        if (discard)
            TAILQ_INSERT_TAIL(&disk->trash, file, link);
    }
    if (!discard)
        free(file);
    else if (disk->on_trash)
        disk->on_trash(disk->context);
}

int volume_empty_trash(struct volume *disk, int (*barrier)(void *context))
{
    struct volume_file_list files = TAILQ_HEAD_INITIALIZER(files);
    {
        HOLD(&disk->lock);
        TAILQ_CONCAT(&files, &disk->trash, link);
    }
    int error = TAILQ_EMPTY(&files) ? 0 : barrier(disk->context);
    bool may_delete = !error;
    struct volume_file *file, *next;
    TAILQ_FOREACH_SAFE(file, &files, link, next) {
        if (!may_delete)
            break;
        int failure = volume_file_delete(disk, file);
        if (failure) {
            error = failure;
            continue;
        }
        TAILQ_REMOVE(&files, file, link);
        free(file);
    }
    HOLD(&disk->lock);
    TAILQ_CONCAT(&disk->trash, &files, link);
    return error;
}
