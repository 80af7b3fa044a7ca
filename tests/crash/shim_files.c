/* The calls that read or change a store. One that is missing here does not go unnoticed: the tests
 * compare the replayed trace with the real store. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/crash/shim.h"

/* A sync takes this long while tracing, so that other threads write during it as on a real disk. */
enum { SYNC_MICROSECONDS = 300 };

/* Makes `call`, unless it is to fail, and runs `record` if it succeeded. Both see `place`. */
#define CHANGE(directory, name, call, record)                                                      \
    ({                                                                                             \
        struct place place;                                                                        \
        ssize_t result = -1;                                                                       \
        if (!place_find(&place, directory, name)) {                                                \
            result = (call);                                                                       \
        } else if (!fault_strikes(CALL_WRITE)) {                                                   \
            trace_lock();                                                                          \
            result = (call);                                                                       \
            if (result >= 0)                                                                       \
                (record);                                                                          \
            trace_unlock();                                                                        \
        }                                                                                          \
        result;                                                                                    \
    })

static int open_in(int directory, const char *name, int flags, va_list arguments)
{
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, int) : 0;
    struct place before, after;
    if (!place_find(&before, directory, name))
        return REAL(openat64)(directory, name, flags, mode);
    if (fault_strikes(CALL_OPEN))
        return -1;
    trace_lock();
    int file = REAL(openat64)(directory, name, flags, mode);
    if (file >= 0 && place_find(&after, file, NULL)) {
        if (!before.inode && flags & O_CREAT)
            trace_add(EVENT_CREATE, &after, 0, NULL, 0);
        else if (flags & O_TRUNC)
            trace_add(EVENT_TRUNCATE, &after, 0, NULL, 0);
    }
    trace_unlock();
    return file;
}

int openat64(int directory, const char *name, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int file = open_in(directory, name, flags, arguments);
    va_end(arguments);
    return file;
}

int open64(const char *name, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int file = open_in(AT_FDCWD, name, flags, arguments);
    va_end(arguments);
    return file;
}

int mkdirat(int directory, const char *name, mode_t mode)
{
    return CHANGE(directory, name, REAL(mkdirat)(directory, name, mode),
                  trace_add(EVENT_MKDIR, &place, 0, NULL, 0));
}

int mkdir(const char *name, mode_t mode)
{
    return mkdirat(AT_FDCWD, name, mode);
}

int unlinkat(int directory, const char *name, int flags)
{
    return CHANGE(directory, name, REAL(unlinkat)(directory, name, flags),
                  trace_add(EVENT_UNLINK, &place, 0, NULL, 0));
}

int unlink(const char *name)
{
    return unlinkat(AT_FDCWD, name, 0);
}

static void trace_parts(const struct place *place, const struct iovec *parts, size_t size,
                        uint64_t offset)
{
    for (size_t length; size; parts++, offset += length, size -= length) {
        length = parts->iov_len < size ? parts->iov_len : size;
        trace_add(EVENT_WRITE, place, offset, parts->iov_base, length);
    }
}

ssize_t pwritev64(int file, const struct iovec *parts, int count, off64_t offset)
{
    return CHANGE(file, NULL, REAL(pwritev64)(file, parts, count, offset),
                  trace_parts(&place, parts, result, offset));
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset)
{
    return pwritev64(file, &(struct iovec){(void *)bytes, size}, 1, offset);
}

int ftruncate64(int file, off64_t size)
{
    return CHANGE(file, NULL, REAL(ftruncate64)(file, size),
                  trace_add(EVENT_TRUNCATE, &place, size, NULL, 0));
}

int fallocate64(int file, int mode, off64_t offset, off64_t size)
{
    return CHANGE(file, NULL, REAL(fallocate64)(file, mode, offset, size),
                  trace_add(EVENT_ALLOCATE, &place, mode ? 0 : offset + size, NULL, 0));
}

int posix_fallocate64(int file, off64_t offset, off64_t size)
{
    return fallocate64(file, 0, offset, size) < 0 ? errno : 0;
}

ssize_t preadv64(int file, const struct iovec *parts, int count, off64_t offset)
{
    struct place place;
    if (place_find(&place, file, NULL) && fault_strikes(CALL_READ))
        return -1;
    return REAL(preadv64)(file, parts, count, offset);
}

ssize_t pread64(int file, void *bytes, size_t size, off64_t offset)
{
    return preadv64(file, &(struct iovec){bytes, size}, 1, offset);
}

static void trace_sync(enum event event, const struct place *place)
{
    trace_lock();
    trace_add(event, place, gettid(), NULL, 0);
    trace_unlock();
}

/* A sync covers what was written before it began, and counts only once it has ended. */
static int sync_with(int (*real)(int), int file, enum event end)
{
    struct place place;
    if (!place_find(&place, file, NULL))
        return real(file);
    if (fault_strikes(CALL_SYNC)) {
        trace_sync(EVENT_SYNC_FAILED, &place);
        return -1;
    }
    trace_sync(EVENT_SYNC_BEGIN, &place);
    if (trace_is_on())
        usleep(SYNC_MICROSECONDS);
    int result = real(file);
    if (result == 0)
        trace_sync(end, &place);
    return result;
}

int fsync(int file)
{
    return sync_with(REAL(fsync), file, EVENT_SYNC_END);
}

int fdatasync(int file)
{
    return sync_with(REAL(fdatasync), file, EVENT_SYNC_END);
}

int syncfs(int file)
{
    return sync_with(REAL(syncfs), file, EVENT_SYNCFS_END);
}
