/* Reads the entries in a range of a file, through a buffer that the caller lends. */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "fs/job/entries/entry.h"

/* A stream's buffer must hold the largest entry and this much more. */
enum { STREAM_READ_MIN = 64 << 10 };

/* Turns the mount's -EIO into -EUCLEAN, so that a damaged store is not confused with a failing
 * input or output. */
static inline int as_store_failure(int result)
{
    return result == -EIO ? -EUCLEAN : result;
}

struct entry_stream {
    int file;
    uint64_t offset, end; /* This range is still to be read. */
    char *buffer;
    size_t capacity;
    const char *at, *limit; /* These bytes have been read, and not yet given. */
};

struct entry_stream entry_stream_of(int file, uint64_t start, uint64_t end, char *buffer,
                                    size_t buffer_size);
/* Reads at least a byte and at most `size`, and moves on. */
ssize_t entry_stream_read(struct entry_stream *stream, char *into, size_t size);
/* Returns 1 if it has read more into the buffer, 0 at the end, or a negative errno. */
int entry_stream_refill(struct entry_stream *stream);

/* Returns 1 for an entry, which is valid until the next call; 0 at the end; or a negative errno. */
static inline int entry_stream_next(struct entry_stream *stream, struct entry *entry)
{
    size_t size;
    while (!(size = entry_read_whole(stream->at, stream->limit, entry))) {
        int result = entry_stream_refill(stream);
        if (result <= 0)
            return result;
    }
    stream->at += size;
    return 1;
}
