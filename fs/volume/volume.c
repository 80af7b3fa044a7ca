#include "fs/volume/volume.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"

enum {
    NAME_LENGTH = 16,
    SPARE_DESCRIPTORS = 32, /* for SQLite, FUSE and the log */
    OPEN_FILES_MIN = 4,
    OPEN_FILES_MAX = 16384,
    DEFAULT_RESERVE_MIN = 256 << 10,
    DEFAULT_RESERVE_MAX = 64 << 20,
    WORTH_ALLOCATING = 128 << 10,
    XFS_SPECULATES_FROM = 64 << 10,
    ALLOCATE_AHEAD_MAX = 1 << 20,
};

TAILQ_HEAD(volume_file_list, volume_file);

struct volume {
    int folder;
    bool read_only;
    long filesystem; /* its magic number */
    uint64_t reserve;
    struct shared_sync folder_sync;
    void (*on_trash)(void *context);
    void *trash_context;

    pthread_mutex_t lock; /* protects the rest; no other lock is taken under it */
    pthread_cond_t unpinned;
    int open_files, open_limit;
    struct volume_file_list idle, trash;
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
    struct volume *volume = context;
    return fsync(volume->folder) < 0 ? -errno : 0;
}

static int descriptors_to_spare(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return OPEN_FILES_MIN;
    return MAX((int)MIN(limit.rlim_cur, OPEN_FILES_MAX) - SPARE_DESCRIPTORS, OPEN_FILES_MIN);
}

static int open_folder(struct volume *volume, const struct volume_options *options)
{
    /* If it was lost, its maps are damaged ones, which can be released and run again. */
    if (!options->read_only && mkdirat(options->parent, "data", 0700) == 0)
        fsync(options->parent);
    else if (!options->read_only && errno != EEXIST)
        return volume_explain_creation(options->parent,
                                       system_error("make the store's data folder"));
    volume->folder = openat(options->parent, "data", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs disk;
    if (volume->folder < 0 || fstatfs(volume->folder, &disk) < 0)
        return system_error("open the store's data folder");
    volume->filesystem = disk.f_type;
    uint64_t hundredth = disk.f_blocks * disk.f_frsize / 100;
    if (volume->reserve == DEFAULT_RESERVE)
        volume->reserve = MIN(MAX(hundredth, DEFAULT_RESERVE_MIN), DEFAULT_RESERVE_MAX);
    return 0;
}

int volume_open(const struct volume_options *options, struct volume **opened)
{
    struct volume *volume = malloc(sizeof *volume);
    if (!volume)
        return out_of_memory();
    *volume = (struct volume){.folder = -1,
                              .read_only = options->read_only,
                              .reserve = options->reserve,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .unpinned = PTHREAD_COND_INITIALIZER,
                              .open_limit = options->open_limit ?: descriptors_to_spare()};
    TAILQ_INIT(&volume->idle);
    TAILQ_INIT(&volume->trash);
    shared_sync_init(&volume->folder_sync, sync_folder, volume);
    int error = open_folder(volume, options);
    if (error)
        volume_close(volume);
    else
        *opened = volume;
    return error;
}

void volume_close(struct volume *volume)
{
    if (!volume)
        return;
    struct volume_file *file, *next;
    TAILQ_FOREACH_SAFE(file, &volume->trash, link, next)
        free(file);
    cleanup_close(&volume->folder);
    free(volume);
}

int volume_list(struct volume *volume, number_vector *ids)
{
    AUTO_CLOSE int folder = openat(volume->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[32 * 1024];
    ssize_t size = -1;
    while (folder >= 0 && (size = getdents64(folder, entries, sizeof entries)) > 0) {
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
            const char *name = ((struct dirent64 *)at)->d_name;
            if (strspn(name, "0123456789abcdef") != NAME_LENGTH || name[NAME_LENGTH] ||
                name[0] != '0')
                continue;
            vector_push(ids, strtoull(name, NULL, 16));
        }
    }
    return size < 0 ? system_error("list the store's data folder") : vector_status(ids);
}

int volume_space(struct volume *volume, struct statvfs *space)
{
    if (fstatvfs(volume->folder, space) < 0)
        return system_error("measure the store's disk");
    space->f_bavail -= MIN(space->f_bavail, howmany(volume->reserve, space->f_frsize));
    return 0;
}

static int check_room_as_reported(struct volume *volume, uint64_t size)
{
    struct statvfs space;
    int error = volume_space(volume, &space);
    /* Some filesystems, such as ramfs, report no size at all. */
    if (!error && space.f_blocks && space.f_bavail * space.f_frsize < size)
        return refuse(ENOSPC, "the store's disk is full, but for its reserve; release a shuffle "
                              "or make room");
    return error;
}

int volume_check_room(struct volume *volume, uint64_t size)
{
    int error = check_room_as_reported(volume, size);
    /* btrfs counts deleted files as free only after its next commit, up to 30 seconds later. */
    if (error == -ENOSPC && volume->filesystem == BTRFS_SUPER_MAGIC &&
        ioctl(volume->folder, BTRFS_IOC_SYNC) == 0)
        return check_room_as_reported(volume, size);
    return error;
}

bool volume_lacks_inodes(int folder)
{
    struct statvfs space;
    /* A filesystem with no fixed number of inodes, such as btrfs, reports none at all. */
    return fstatvfs(folder, &space) == 0 && space.f_files && !space.f_favail;
}

int volume_explain_creation(int folder, int error)
{
    if (error == -ENOSPC && volume_lacks_inodes(folder))
        return refuse(ENOSPC, "the store's disk has no inodes left (see df -i); release a shuffle "
                              "or delete other files");
    return error;
}

int volume_open_file_count(struct volume *volume)
{
    HOLD(&volume->lock);
    return volume->open_files;
}

int volume_sync_all(struct volume *volume)
{
    return syncfs(volume->folder) < 0 ? system_error("sync the store's disk") : 0;
}

void volume_file_adopt(struct volume *volume, struct volume_file *file)
{
    file->exists = true;
    file->name_ticket = shared_sync_ticket(&volume->folder_sync);
}

/* The volume's lock is held. */
static void close_idle(struct volume *volume, struct volume_file *file)
{
    TAILQ_REMOVE(&volume->idle, file, link);
    close(file->descriptor);
    file->descriptor = -1;
    file->closed_unsynced |= file->unsynced;
    volume->open_files--;
}

/* The volume's lock is held, and is let go during the open, which may wait for the disk. */
static int open_pinned(struct volume *volume, struct volume_file *file)
{
    int flags = volume->read_only ? O_RDONLY : O_RDWR | (file->exists ? 0 : O_CREAT | O_EXCL);
    volume->open_files++;
    file->opening = true;
    pthread_mutex_unlock(&volume->lock);
    int result = openat(volume->folder, name_of(file).text, flags | O_CLOEXEC, 0600);
    if (result < 0) {
        result = volume_explain_creation(volume->folder,
                                         system_error("open data/%s", name_of(file).text));
    } else if (!file->exists) {
        volume_file_adopt(volume, file);
    }
    pthread_mutex_lock(&volume->lock);
    file->opening = false;
    if (result < 0) {
        volume->open_files--;
    } else {
        file->descriptor = result;
        file->pins = 1;
    }
    pthread_cond_broadcast(&volume->unpinned);
    return result;
}

int volume_file_pin(struct volume *volume, struct volume_file *file, enum pin_purpose purpose)
{
    HOLD(&volume->lock);
    file->unsynced |= purpose == PIN_TO_WRITE;
    while (file->descriptor < 0) {
        if (!file->opening && volume->open_files < volume->open_limit)
            return open_pinned(volume, file);
        if (!file->opening && !TAILQ_EMPTY(&volume->idle))
            close_idle(volume, TAILQ_FIRST(&volume->idle));
        else
            pthread_cond_wait(&volume->unpinned, &volume->lock);
    }
    if (file->pins++ == 0)
        TAILQ_REMOVE(&volume->idle, file, link);
    return file->descriptor;
}

void volume_file_unpin(struct volume *volume, struct volume_file *file)
{
    HOLD(&volume->lock);
    if (--file->pins == 0) {
        TAILQ_INSERT_TAIL(&volume->idle, file, link);
        pthread_cond_broadcast(&volume->unpinned);
    }
}

void volume_file_expect(const struct volume *volume, struct volume_file *file, uint64_t offset,
                        uint64_t size, bool will_sync)
{
    /* ext4 otherwise books the space a page at a time, which takes a sixth of a large write. */
    if (volume->filesystem == EXT4_SUPER_MAGIC && will_sync && size >= WORTH_ALLOCATING)
        fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, offset, size);
    /* XFS otherwise sets aside as much again as the file holds, for as long as it is open, and the
     * disk seems full when half of it is free. It does not if the space is already there. */
    uint64_t end = offset + size;
    if (volume->filesystem == XFS_SUPER_MAGIC && end > MAX(file->allocated, XFS_SPECULATES_FROM)) {
        file->allocated = end + MIN(end / 8, ALLOCATE_AHEAD_MAX);
        fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, offset, file->allocated - offset);
    }
}

void volume_file_expect_no_more(struct volume *volume, struct volume_file *file, uint64_t size)
{
    /* The hole starts at a new page, so that the file's last page need not be written out. */
    uint64_t start = roundup(size, (uint64_t)getpagesize());
    int descriptor = file->allocated > start ? volume_file_pin(volume, file, PIN_TO_READ) : -1;
    if (descriptor < 0)
        return;
    fallocate(descriptor, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, start,
              2 * ALLOCATE_AHEAD_MAX);
    volume_file_unpin(volume, file);
}

int volume_file_sync(struct volume *volume, struct volume_file *file, bool *must_verify)
{
    int descriptor = volume_file_pin(volume, file, PIN_TO_READ);
    if (descriptor < 0)
        return descriptor;
    int error = fdatasync(descriptor) < 0 ? system_error("sync data/%s", name_of(file).text) : 0;
    {
        HOLD(&volume->lock);
        *must_verify = file->closed_unsynced;
        file->unsynced = file->closed_unsynced = false;
    }
    volume_file_unpin(volume, file);
    if (error)
        return error;
    error = shared_sync_await(&volume->folder_sync, file->name_ticket);
    if (!error)
        return 0;
    file->name_ticket = shared_sync_ticket(&volume->folder_sync);
    return refuse(-error, "cannot sync the store's data folder: %s", strerror(-error));
}

static int delete_file(struct volume *volume, struct volume_file *file)
{
    {
        HOLD(&volume->lock);
        if (file->descriptor >= 0)
            close_idle(volume, file);
        file->unsynced = file->closed_unsynced = false;
    }
    if (unlinkat(volume->folder, name_of(file).text, 0) < 0 && errno != ENOENT)
        return system_error("delete data/%s", name_of(file).text);
    file->exists = false;
    return 0;
}

int volume_file_truncate(struct volume *volume, struct volume_file *file, uint64_t size)
{
    file->allocated = 0;
    if (!file->exists)
        return 0;
    if (!size)
        return delete_file(volume, file);
    int descriptor = volume_file_pin(volume, file, PIN_TO_READ);
    if (descriptor < 0)
        return descriptor;
    int error = 0;
    /* A file that is too short is damaged, and stays so. */
    if (lseek(descriptor, 0, SEEK_END) > (off_t)size && ftruncate(descriptor, size) < 0)
        error = system_error("shorten data/%s", name_of(file).text);
    volume_file_unpin(volume, file);
    return error;
}

void volume_watch_trash(struct volume *volume, void (*notify)(void *context), void *context)
{
    volume->on_trash = notify;
    volume->trash_context = context;
}

void volume_file_retire(struct volume *volume, struct volume_file *file, bool discard)
{
    discard = discard && file->exists && !volume->read_only;
    {
        HOLD(&volume->lock);
        if (file->descriptor >= 0)
            close_idle(volume, file);
        if (discard)
            TAILQ_INSERT_TAIL(&volume->trash, file, link);
    }
    if (!discard)
        free(file);
    else if (volume->on_trash)
        volume->on_trash(volume->trash_context);
}

int volume_empty_trash(struct volume *volume, int (*barrier)(void *context))
{
    struct volume_file_list files = TAILQ_HEAD_INITIALIZER(files);
    {
        HOLD(&volume->lock);
        TAILQ_CONCAT(&files, &volume->trash, link);
    }
    int error = TAILQ_EMPTY(&files) ? 0 : barrier(volume->trash_context);
    bool may_delete = !error;
    struct volume_file *file, *next;
    TAILQ_FOREACH_SAFE(file, &files, link, next) {
        if (!may_delete)
            break;
        int failure = delete_file(volume, file);
        if (failure) {
            error = failure;
            continue;
        }
        TAILQ_REMOVE(&files, file, link);
        free(file);
    }
    HOLD(&volume->lock);
    TAILQ_CONCAT(&volume->trash, &files, link);
    return error;
}
