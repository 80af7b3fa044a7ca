/* The process's counters and histograms. Any thread may add to them without a lock. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    /* Bucket i counts times up to HISTOGRAM_FIRST_BOUND * 4^i; the last has no bound. */
    HISTOGRAM_BUCKETS = 13,
    HISTOGRAM_FIRST_BOUND = 4000,
    ERRNO_LIMIT = 140,
    OPERATION_LIMIT = 64,
};

typedef _Atomic uint64_t counter;

struct histogram {
    counter buckets[HISTOGRAM_BUCKETS];
    counter nanoseconds;
};

struct metrics {
    counter written_bytes, read_bytes;
    counter commits, aborts, checkpoints, rollbacks, failed_attempts, releases;
    counter checksum_failures;
    counter refusals[ERRNO_LIMIT];
    struct histogram commit_time;
    struct {
        const char *name; /* set before any thread starts; NULL if unused */
        struct histogram time;
    } operations[OPERATION_LIMIT];
};

extern struct metrics metrics;

static inline void metrics_add(counter *total, uint64_t amount)
{
    atomic_fetch_add_explicit(total, amount, memory_order_relaxed);
}

void metrics_observe(struct histogram *histogram, int64_t nanoseconds);
