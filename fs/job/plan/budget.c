#include "fs/job/plan/budget.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "fs/base/error.h"
#include "fs/records/partitioner.h"

#define MIB (UINT64_C(1) << 20)

enum {
    PROCESSES_SIZE = 18 << 20, /* The code and the stacks of the job, its helpers and its daemon. */
    INPUT_SIZE = 64,           /* The job keeps this much for each input, besides its name. */
    /* Each worker has buffers of a fixed size, and keeps a thread of the daemon busy. */
    WORKER_OVERHEAD = 3 << 20,
    WORKER_MIN = 6 << 20,
    /* The daemon gets this fraction of the memory for its cache, and as much for its attempts. */
    DAEMON_FRACTION = 16,
    PARTITIONER_MAX = 128 << 20,
    PAGE = 4 << 10,
    LARGE_RECORD_FRACTION = 7,
    LARGE_UNPACKER_FRACTION = 3,
};

/* Offsets in a worker's memory have 32 bits. */
#define WORKER_MAX (UINT64_C(4095) << 20)

int budget_make(struct budget *budget, const struct job_options *options)
{
    /* The names count again for each helper process, which was forked with them. */
    uint64_t fixed = PROCESSES_SIZE;
    for (size_t i = 0; i < options->file_count; i++)
        fixed += INPUT_SIZE + 2 * strlen(options->files[i]);
    uint64_t shared = options->memory - 2 * (options->memory / DAEMON_FRACTION);
    if (shared < fixed + WORKER_OVERHEAD + WORKER_MIN)
        return refuse(ENOMEM, "so many inputs need more memory; give --memory %" PRIu64 "M or more",
                      howmany((fixed + WORKER_OVERHEAD + WORKER_MIN) * DAEMON_FRACTION /
                                  (DAEMON_FRACTION - 2),
                              MIB) +
                          1);
    *budget = (struct budget){
        .memory = options->memory,
        .combines = job_combines(options),
        .daemon_cache = options->memory / DAEMON_FRACTION,
        .for_workers = shared - fixed,
        .workers = MIN(options->workers, (shared - fixed) / (WORKER_OVERHEAD + WORKER_MIN))};
    return 0;
}

static size_t worker_size(const struct budget *budget, unsigned workers)
{
    return MIN(budget->for_workers / workers - WORKER_OVERHEAD, WORKER_MAX) / PAGE * PAGE;
}

/* A reader holds up to three times its longest record. The partitioner and the combiner have what
 * the reader and its decompressor leave. */
static struct allowance share_out(const struct budget *budget, size_t size, size_t record_max,
                                  size_t unpacker)
{
    size_t rest = size - 3 * record_max - unpacker;
    size_t partitioner = MIN(budget->combines ? rest / 6 : rest, (size_t)PARTITIONER_MAX);
    partitioner = MAX(partitioner / PAGE * PAGE, (size_t)PARTITIONER_MEMORY_MIN);
    return (struct allowance){.size = size,
                              .record_max = record_max,
                              .unpacker = unpacker,
                              .partitioner = partitioner,
                              .combiner = rest - partitioner};
}

struct allowance budget_allowance(const struct budget *budget, unsigned workers)
{
    size_t size = worker_size(budget, workers);
    return share_out(budget, size, size / 16, size / 8);
}

struct allowance budget_allowance_for_large(const struct budget *budget)
{
    size_t size = worker_size(budget, 1);
    return share_out(budget, size, size / LARGE_RECORD_FRACTION, size / LARGE_UNPACKER_FRACTION);
}

uint64_t budget_needed_for_worker(const struct budget *budget, uint64_t size)
{
    uint64_t fixed = budget->memory - 2 * budget->daemon_cache - budget->for_workers;
    return howmany((size + WORKER_OVERHEAD + fixed) * DAEMON_FRACTION / (DAEMON_FRACTION - 2),
                   MIB) +
           1;
}

uint64_t budget_needed_for_record(const struct budget *budget, uint64_t size)
{
    return budget_needed_for_worker(budget, size * LARGE_RECORD_FRACTION);
}

uint64_t budget_needed_for_unpacker(const struct budget *budget, uint64_t size)
{
    return budget_needed_for_worker(budget, size * LARGE_UNPACKER_FRACTION);
}
