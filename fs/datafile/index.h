/* A map's index, which says where in the data file each block is. format.h has its entries. */
#pragma once

#include <stdint.h>

#include "fs/datafile/datafile.h"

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
