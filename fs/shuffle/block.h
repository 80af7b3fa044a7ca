/* A committed block, as its map's index has it.
 *
 * A sealed log ends with the index (one of these for each block, in order of partition) and the
 * checksums that the writer gave. A block that is not one stretch of the log has a
 * run list, somewhere before the index: a uint64_t count, then that many struct block_run. */
#pragma once

#include <stdint.h>

#include "fs/datafile/datafile.h"

#define IN_HOLE UINT64_MAX

struct block {
    uint64_t partition : 24, size : 40;
    uint64_t at : 52; /* of its bytes, or its run list */
    uint64_t mode : 9, has_runs : 1;
    uint64_t ends_line : 1; /* known only in shuffles of text */
    uint64_t lost : 1;      /* never stored: the index cannot be read, and only the size is known */
};

struct block_run {
    uint64_t end; /* in the block */
    uint64_t at;  /* in the log, or IN_HOLE */
};

struct given_checksum {
    uint32_t partition, algorithm, value;
};

_Static_assert(sizeof(struct block) == 16, "the index's format");

/* The range must lie in the block. */
int block_read(struct datafile *log, const struct block *block, uint64_t offset, size_t size,
               char *into);
