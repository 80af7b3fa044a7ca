/* Gives the entries of one file in the order of their keys, in a fixed amount of memory. What does
 * not fit is sorted in runs, which go to a spill file and are merged from there. */
#pragma once

#include "fs/base/vector.h"
#include "fs/job/entries/merger.h"
#include "fs/job/entries/sorter.h"

struct sorted_options {
    char *memory;
    size_t memory_size;   /* It must be at least sorted_memory_needed(), and below 4 GiB. */
    size_t largest_entry; /* No entry of the file is larger. */
    bool descending;
    bool finds_repeats; /* Without this, sorted_entry.repeats means nothing. */
    /* The first returns an empty file to read and write, which the caller closes in the end. The
     * second is asked between long steps, and a negative errno from it ends the sort. */
    int (*open_spill)(void *context);
    int (*may_go_on)(void *context);
    void *context;
};

struct sorted_entry {
    struct entry entry;
    bool repeats; /* Its key equals that of the entry before. */
};

struct sorted {
    struct sorted_options options;
    const struct sort_item *next, *end; /* These are still to give, when all fitted in memory. */
    bool is_merging;
    struct merger merger;
    char *last_key;
    size_t last_key_size; /* It is SIZE_MAX before the first. */
    int spill;
    uint64_t spill_size;
    VECTOR_OF(struct sorted_run) runs;
};

size_t sorted_memory_needed(size_t largest_entry);
/* `is_one_key` promises that all the keys are equal, so that the file needs no sorting. Call
 * sorted_close() whether or not this succeeds. */
int sorted_open(struct sorted *sorted, const struct sorted_options *options, int file,
                uint64_t size, bool is_one_key);
int sorted_next_merged(struct sorted *sorted, struct sorted_entry *next);
void sorted_close(struct sorted *sorted);

/* Returns as entry_stream_next() does. */
static inline int sorted_next(struct sorted *sorted, struct sorted_entry *next)
{
    enum { PREFETCH_DISTANCE = 16 };
    if (sorted->next == sorted->end)
        return sorted->is_merging ? sorted_next_merged(sorted, next) : 0;
    if (sorted->end - sorted->next > PREFETCH_DISTANCE) {
        const char *ahead = sorted->options.memory + sorted->next[PREFETCH_DISTANCE].offset;
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + 64);
        __builtin_prefetch(ahead + 128);
    }
    next->repeats = sorted->next->repeats;
    entry_read(sorted->options.memory + sorted->next++->offset, &next->entry);
    return 1;
}
