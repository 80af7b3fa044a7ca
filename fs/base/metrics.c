#include "fs/base/metrics.h"

struct metrics metrics;

void metrics_observe(struct histogram *histogram, int64_t nanoseconds)
{
    int bucket = 0;
    for (int64_t bound = HISTOGRAM_FIRST_BOUND;
         nanoseconds > bound && bucket < HISTOGRAM_BUCKETS - 1; bound *= 4)
        bucket++;
    metrics_add(&histogram->buckets[bucket], 1);
    metrics_add(&histogram->nanoseconds, nanoseconds);
}
