#include "fs/base/io.h"

#include <fcntl.h>
#include <unistd.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"

int write_all(int descriptor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written =
            TEMP_FAILURE_RETRY(write(descriptor, (const char *)bytes + done, size - done));
        if (written < 0)
            return error_negative(errno);
        done += written;
    }
    return 0;
}

int write_all_at(int descriptor, struct iovec *parts, int count, uint64_t offset)
{
    while (count > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(pwritev(descriptor, parts, count, offset));
        if (written < 0)
            return error_negative(errno);
        offset += written;
        for (; count > 0 && (size_t)written >= parts->iov_len; parts++, count--)
            written -= parts->iov_len;
        if (count > 0) {
            parts->iov_base = (char *)parts->iov_base + written;
            parts->iov_len -= written;
        }
    }
    return 0;
}

ssize_t read_all_at(int descriptor, void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(descriptor, (char *)bytes + done, size - done, offset + done));
        if (got < 0)
            return error_negative(errno);
        if (got == 0)
            break;
        done += got;
    }
    return done;
}

int read_file(int directory, const char *path, struct buffer *into)
{
    AUTO_CLOSE int descriptor = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_negative(errno);
    for (;;) {
        char piece[64 * 1024];
        ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, piece, sizeof piece));
        if (got <= 0)
            return got < 0 ? error_negative(errno) : 0;
        if (buffer_append(into, piece, got) < 0)
            return error_negative(errno = ENOMEM);
    }
}
