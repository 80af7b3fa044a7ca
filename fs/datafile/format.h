/* All that is in a data file. Every number is little-endian.
 *
 *   frames        the file's plain bytes, cut into frames
 *   frame table   an entry for each frame; the seal appends it
 *
 * A raw frame is RAW_FRAME_SIZE plain bytes, which lie at their own offset. If the file is
 * compressed or encrypted its frames are coded instead: each stands for CODED_FRAME_SIZE plain
 * bytes, and lies wherever its entry says. A coded frame is
 *
 *   bytes         compressed if that made them smaller, then encrypted with AES-256-GCM
 *   nonce, tag    only if the file is encrypted
 *
 * The last frame may be short. So may a coded one that a checkpoint ended: the rest of it reads as
 * zeros. The plain bytes of a committed map are
 *
 *   contents      what the attempt wrote, in the order in which it came
 *   run lists     one for each block that is not a single range of the contents
 *   index         an entry for each block, in order of partition
 *   checksums     an entry for each checksum that the writer gave
 *
 * The map's row in meta.db says where the frame table and the index start, and how long they
 * are. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#include "fs/datafile/checksum.h"

/* These numbers are stored. */
enum compression { COMPRESSION_NONE, COMPRESSION_LZ4, COMPRESSION_ZSTD };

enum {
    RAW_FRAME_SIZE = 4096,
    CODED_FRAME_SIZE = 16 * 1024,
    NONCE_SIZE = 12,
    AUTH_TAG_SIZE = 16,
    CIPHER_OVERHEAD = NONCE_SIZE + AUTH_TAG_SIZE,
    CODED_FRAME_MAX = CODED_FRAME_SIZE + CIPHER_OVERHEAD,
};

static inline uint64_t load_number(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return le64toh(number);
}

static inline void store_number(uint8_t *bytes, size_t size, uint64_t number)
{
    number = htole64(number);
    memcpy(bytes, &number, size);
}

/* A frame's checksum is a CRC-32C of its stored bytes. It starts from this seed, so a frame from
 * elsewhere does not pass, and a read is safe without checking the whole table first. */
static inline uint32_t frame_seed(uint64_t file_id, uint64_t frame_number, bool compressed)
{
    return file_id * 0x9e3779b1U + frame_number * 2 + compressed;
}

static inline uint32_t frame_checksum(uint32_t sum, const void *bytes, size_t size)
{
    return checksum_update(CHECKSUM_CRC32C, sum, bytes, size);
}

/* The cipher authenticates a frame's place along with it, so that frames cannot be swapped. */
enum { FRAME_PLACE_SIZE = 24 };

static inline void frame_place_encode(uint8_t *bytes, uint64_t file_id, uint64_t frame_number,
                                      enum compression compression)
{
    store_number(bytes, 8, file_id);
    store_number(bytes + 8, 8, frame_number);
    store_number(bytes + 16, 8, compression);
}

/* In the frame table, a raw frame's entry is only its checksum. */
enum { RAW_ENTRY_SIZE = 4, CODED_ENTRY_SIZE = 16 };

struct coded_entry {
    uint64_t offset;
    size_t size;
    bool compressed;
    uint32_t checksum;
};

static inline void coded_entry_encode(uint8_t *bytes, struct coded_entry entry)
{
    store_number(bytes, 8, entry.offset);
    store_number(bytes + 8, 2, entry.size);
    store_number(bytes + 10, 2, entry.compressed);
    store_number(bytes + 12, 4, entry.checksum);
}

static inline struct coded_entry coded_entry_decode(const uint8_t *bytes)
{
    return (struct coded_entry){.offset = load_number(bytes, 8),
                                .size = load_number(bytes + 8, 2),
                                .compressed = load_number(bytes + 10, 2),
                                .checksum = load_number(bytes + 12, 4)};
}

/* A block, as the index has it. In memory it is packed, because a view keeps one for each of its
 * blocks. */
struct block {
    uint64_t partition : 24, size : 40;
    uint64_t at : 52; /* where its bytes start, or its run list if it has one */
    uint64_t mode : 9, has_runs : 1;
    uint64_t ends_line : 1; /* known only in shuffles of text */
    uint64_t lost : 1;      /* never stored: the index cannot be read, and only the size is known */
};

/* An index entry is two 64-bit words. From its lowest bit, the first has the partition (24 bits)
 * and the size (40). The second has `at` (52), the mode (9), has_runs, ends_line and a zero. */
enum { INDEX_ENTRY_SIZE = 16 };

static inline void index_entry_encode(uint8_t *bytes, struct block block)
{
    store_number(bytes, 8, (uint64_t)block.partition | (uint64_t)block.size << 24);
    store_number(bytes + 8, 8,
                 (uint64_t)block.at | (uint64_t)block.mode << 52 | (uint64_t)block.has_runs << 61 |
                     (uint64_t)block.ends_line << 62);
}

static inline struct block index_entry_decode(const uint8_t *bytes)
{
    uint64_t first = load_number(bytes, 8), second = load_number(bytes + 8, 8);
    return (struct block){.partition = first,
                          .size = first >> 24,
                          .at = second,
                          .mode = second >> 52,
                          .has_runs = second >> 61,
                          .ends_line = second >> 62};
}

#define IN_HOLE UINT64_MAX

/* One of the ranges that a block is made of. */
struct block_run {
    uint64_t end; /* in the block */
    uint64_t at;  /* in the data file, or IN_HOLE */
};

/* A run list is a count, and then that many runs. */
enum { RUN_COUNT_SIZE = 8, RUN_ENTRY_SIZE = 16 };

static inline void run_entry_encode(uint8_t *bytes, struct block_run run)
{
    store_number(bytes, 8, run.end);
    store_number(bytes + 8, 8, run.at);
}

static inline struct block_run run_entry_decode(const uint8_t *bytes)
{
    return (struct block_run){.end = load_number(bytes, 8), .at = load_number(bytes + 8, 8)};
}

/* A checksum that the writer gave for a block. */
struct given_checksum {
    uint32_t partition, algorithm, value;
};

enum { CHECKSUM_ENTRY_SIZE = 12 };

static inline void checksum_entry_encode(uint8_t *bytes, struct given_checksum given)
{
    store_number(bytes, 4, given.partition);
    store_number(bytes + 4, 4, given.algorithm);
    store_number(bytes + 8, 4, given.value);
}

static inline struct given_checksum checksum_entry_decode(const uint8_t *bytes)
{
    return (struct given_checksum){.partition = load_number(bytes, 4),
                                   .algorithm = load_number(bytes + 4, 4),
                                   .value = load_number(bytes + 8, 4)};
}
