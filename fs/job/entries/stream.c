#include "fs/job/entries/stream.h"

#include "fs/base/error.h"
#include "fs/base/io.h"

/* One request to the daemon takes this much, and the processor's cache still holds it after. */
enum { READ_MAX = 1 << 20 };

static int cut_short(void)
{
    return refuse(EUCLEAN, "the shuffled records end in the middle of one");
}

struct entry_stream entry_stream_of(int file, uint64_t start, uint64_t end, char *buffer,
                                    size_t buffer_size)
{
    return (struct entry_stream){.file = file,
                                 .offset = start,
                                 .end = end,
                                 .buffer = buffer,
                                 .capacity = buffer_size - ENTRY_SLACK,
                                 .at = buffer,
                                 .limit = buffer};
}

ssize_t entry_stream_read(struct entry_stream *stream, char *into, size_t size)
{
    size = MIN(MIN(size, (size_t)READ_MAX), stream->end - stream->offset);
    ssize_t got = read_all_at(stream->file, into, size, stream->offset);
    if (got < 0)
        return as_store_failure(system_error("read the shuffled records"));
    stream->offset += got;
    return got ? got : cut_short();
}

int entry_stream_refill(struct entry_stream *stream)
{
    size_t kept = stream->limit - stream->at;
    if (stream->offset == stream->end && !kept)
        return 0;
    if (stream->at != stream->buffer)
        memmove(stream->buffer, stream->at, kept);
    ssize_t got = entry_stream_read(stream, stream->buffer + kept, stream->capacity - kept);
    if (got < 0)
        return got;
    stream->at = stream->buffer;
    stream->limit = stream->buffer + kept + got;
    return 1;
}
