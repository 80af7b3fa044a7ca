#include "fs/shuffle/block.h"

#include <string.h>

#include "fs/base/error.h"

enum { RUN_BATCH = 64 };

static int read_runs(struct datafile *log, const struct block *block, uint64_t first, size_t count,
                     struct block_run *runs)
{
    return datafile_read_index(log, block->at + sizeof(uint64_t) + first * sizeof *runs,
                               count * sizeof *runs, runs);
}

/* Finds the run that holds `offset`, and where it starts in the block. */
static int find_run(struct datafile *log, const struct block *block, uint64_t count,
                    uint64_t offset, uint64_t *index, uint64_t *start)
{
    *index = *start = 0;
    while (offset && *index < count) {
        uint64_t middle = *index + (count - *index) / 2;
        struct block_run run;
        int error = read_runs(log, block, middle, 1, &run);
        if (error)
            return error;
        if (run.end > offset) {
            count = middle;
        } else {
            *index = middle + 1;
            *start = run.end;
        }
    }
    return 0;
}

int block_read(struct datafile *log, const struct block *block, uint64_t offset, size_t size,
               char *into)
{
    if (!size)
        return 0;
    if (!block->has_runs)
        return datafile_read(log, block->at + offset, size, into);
    uint64_t count, index, start, end = offset + size;
    int error = datafile_read_index(log, block->at, sizeof count, &count);
    if (error || (error = find_run(log, block, count, offset, &index, &start)))
        return error;
    while (!error && offset < end) {
        struct block_run runs[RUN_BATCH];
        size_t batch = MIN(count - index, RUN_BATCH);
        if (!batch)
            return refuse(EIO, "a block's run list ends early; release the map and run it again");
        error = read_runs(log, block, index, batch, runs);
        for (size_t i = 0; !error && i < batch && offset < end; start = runs[i++].end) {
            size_t step = MIN(MAX(runs[i].end, offset), end) - offset;
            if (runs[i].at == IN_HOLE)
                memset(into, 0, step);
            else
                error = datafile_read(log, runs[i].at + (offset - start), step, into);
            into += step;
            offset += step;
        }
        index += batch;
    }
    return error;
}
