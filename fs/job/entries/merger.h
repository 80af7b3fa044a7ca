/* A stable merge of sorted runs of entries, which lie in one file. */
#pragma once

#include "fs/job/entries/stream.h"

enum { MERGER_RUNS_MAX = 256 };

struct sorted_run {
    uint64_t start, end;
};

struct merger_input {
    struct entry_stream stream;
    struct entry entry;
    uint64_t word; /* This is key_word() of the entry, inverted for a descending merge. */
};

struct merger {
    struct merger_input inputs[MERGER_RUNS_MAX];
    struct merger_input *heap[MERGER_RUNS_MAX];
    size_t count;
    bool descending, has_given;
};

/* The runs share `memory` equally. Among equal keys, an earlier run goes first. */
int merger_open(struct merger *merger, int file, const struct sorted_run *runs, size_t count,
                char *memory, size_t memory_size, bool descending);
/* Returns as entry_stream_next() does. */
int merger_next(struct merger *merger, struct entry *entry);
