/* The frame table's format, shared by the log's writer and reader. */
#pragma once

#include <errno.h>

#include "fs/datafile/checksum.h"
#include "fs/datafile/datafile.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the store's format is little-endian");

enum { RAW_FRAME_SIZE = 4096 };

/* A raw frame's entry is only its checksum, a uint32_t. */
struct coded_entry {
    uint64_t offset;
    uint16_t size, compressed;
    uint32_t checksum;
};

static inline size_t frame_size(const struct datafile *log)
{
    return log->coded ? CODED_FRAME_SIZE : RAW_FRAME_SIZE;
}

static inline size_t frame_entry_size(const struct datafile *log)
{
    return log->coded ? sizeof(struct coded_entry) : sizeof(uint32_t);
}

/* The size of the table for the first `size` plain bytes. */
static inline uint64_t frame_table_size(const struct datafile *log, uint64_t size)
{
    return howmany(size, frame_size(log)) * frame_entry_size(log);
}

/* A frame's checksum starts from its place, so that a frame from elsewhere does not pass, and the
 * table needs no checksum of its own to be read safely. */
static inline uint32_t frame_seed(const struct datafile *log, uint64_t number, bool compressed)
{
    return log->file.id * 0x9e3779b1U + number * 2 + compressed;
}

static inline uint32_t frame_checksum(uint32_t sum, const void *bytes, size_t size)
{
    return checksum_update(CHECKSUM_CRC32C, sum, bytes, size);
}

/* Only a check needs to tell damage from a failure to read. */
static inline int datafile_reader_error(int error)
{
    return error == -EUCLEAN ? -EIO : error;
}

static inline struct codec frame_codec(const struct datafile *log)
{
    return (struct codec){
        .keys = &log->disk->keys, .compression = log->compression, .log = log->file.id};
}
