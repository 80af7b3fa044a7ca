/* An attempt's files, read as a map's output. The attempt's lock is held throughout. */
#pragma once

#include "fs/shuffle/file.h"

enum { DIGEST_FORMAT = 2 };

/* A stretch of a file that belongs to a partition. */
struct run {
    uint64_t partition : 24, size : 40;
    uint64_t offset : 40, file : 24;
};

struct output {
    struct attempt *attempt;
    struct datafile_cursor cursor;
    struct buffer files;     /* struct file * */
    struct buffer runs;      /* by partition, then in file order */
    struct buffer checksums; /* struct given_checksum */
    struct buffer line_ends; /* a bool for each block of compressed text: whether it ends a line */
    struct buffer header;    /* as it is stored */
    uint64_t exact_header;   /* a hash of all its bytes, unless the blocks are text */
    bool is_scattered;       /* .data was not in order of partition */
    char extension[EXTENSION_LENGTH_MAX + 1];
    int64_t format_1_digest; /* to compare with a map that a store of format 1 has had */
    struct map_row row;      /* filled as it becomes known */
};

#define AUTO_OUTPUT __attribute__((cleanup(output_free))) struct output

/* Works out the blocks, and checks all that can be checked in the attempt alone. Changes nothing.
 */
int output_gather(struct output *output, struct attempt *attempt);
/* Writes the index and seals the log, which it returns held. That is the attempt's own, unless so
 * much of it was overwritten that a copy is worth making. `sizes` gets the JSON for meta.db. */
int output_seal(struct output *output, struct datafile **sealed, struct buffer *sizes);
/* The header of text may end its line differently. */
bool output_has_header_of(const struct output *output, const struct folder *shuffle);
void output_free(struct output *output);

static inline struct file *output_file(const struct output *output, const struct run *run)
{
    return BUFFER_ITEMS(&output->files, struct file *)[run->file];
}

/* The run after the last one of `run`'s block. */
static inline const struct run *output_block_end(const struct output *output, const struct run *run)
{
    const struct run *end =
        BUFFER_ITEMS(&output->runs, struct run) + BUFFER_COUNT(&output->runs, *run);
    uint32_t partition = run->partition;
    while (run < end && run->partition == partition)
        run++;
    return run;
}
