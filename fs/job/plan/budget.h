/* How --memory is shared out. Nothing here bears on a job's result. */
#pragma once

#include "fs/job/options.h"

struct budget {
    uint64_t memory;
    size_t daemon_cache;
    uint64_t fixed, for_each_worker; /* These are overheads, which no task can use. */
    bool is_frugal; /* The memory is too small for huge pages and the largest transfers. */
    bool combines;
    unsigned workers; /* This is the most that can run at once. */
};

/* What one worker may use. The other sizes are shares of `size`, for a map task. */
struct allowance {
    size_t size;
    size_t record_max, unpacker, partitioner, combiner;
};

int budget_make(struct budget *budget, const struct job_options *options);
struct allowance budget_allowance(const struct budget *budget, unsigned workers);
/* This is for a task that runs alone, because a record or a decompressor was too large. */
struct allowance budget_allowance_for_large(const struct budget *budget);

/* Each returns a --memory, in MiB, under which a task that runs alone has that much. */
uint64_t budget_needed_for_worker(const struct budget *budget, uint64_t size);
uint64_t budget_needed_for_record(const struct budget *budget, uint64_t size);
uint64_t budget_needed_for_unpacker(const struct budget *budget, uint64_t size);
