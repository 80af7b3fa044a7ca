/* A map's index, which says where in the data file each block is. format.h has the layout. */
#pragma once

#include <stdint.h>

#include "fs/datafile/datafile.h"

#define IN_HOLE UINT64_MAX

/* It is packed because a view keeps one for each of its blocks. */
struct block {
    uint64_t partition : 24, size : 40;
    uint64_t at : 52; /* where its bytes start, or its run list if it has one */
    uint64_t mode : 9, has_runs : 1;
    uint64_t ends_line : 1; /* known only in shuffles of text */
    uint64_t lost : 1;      /* never stored: the index cannot be read, and only the size is known */
};

/* One of the ranges that a block is made of. */
struct block_run {
    uint64_t end; /* in the block */
    uint64_t at;  /* in the data file, or IN_HOLE */
};

/* A checksum that the writer gave for a block. */
struct given_checksum {
    uint32_t partition, algorithm, value;
};

/* Appends a run list (struct block_run) to the file. */
int index_append_runs(struct datafile *file, const struct buffer *runs);
/* Appends the index (struct block) and then the checksums (struct given_checksum). */
int index_append(struct datafile *file, const struct buffer *blocks,
                 const struct buffer *checksums);

/* Reads `count` entries, from number `first` on, of the index that starts at `index_at`. */
int index_read_blocks(struct datafile *file, uint64_t index_at, uint64_t first, size_t count,
                      struct block *into);
/* Appends to `into` the `count` checksums that follow an index of `blocks` entries. */
int index_read_checksums(struct datafile *file, uint64_t index_at, uint64_t blocks, size_t count,
                         struct buffer *into);

/* Reads a range, which must lie in the block. */
int block_read(struct datafile *file, const struct block *block, uint64_t offset, size_t size,
               char *into);
