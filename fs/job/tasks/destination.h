/* Where a reduce task's records go: through the reducer if there is one, and then to a file of the
 * output or to standard output. */
#pragma once

#include "fs/client/attempt.h"
#include "fs/job/entries/outlet.h"
#include "fs/job/places/output.h"
#include "fs/job/tasks/command.h"

/* A file on the mount, in an attempt of its own that is never committed. */
struct scratch_file {
    struct client_attempt attempt;
    int file; /* This is -1 while there is none. */
};

int scratch_file_open(struct scratch_file *scratch, const struct job *job, size_t task);
void scratch_file_close(struct scratch_file *scratch);

struct destination {
    struct outlet records;
    /* The rest is private. */
    struct worker *worker;
    size_t task;
    struct part_file part;
    struct command reducer;
    /* This takes the reducer's output. For standard output that is held back until the reducer has
     * succeeded, and what does not fit here goes to `overflow`. */
    struct outlet reduced;
    struct scratch_file overflow;
};

/* Its buffers take this much from the end of the worker's memory. */
size_t destination_memory(size_t worker_size);
/* If this succeeds, destination_end() must follow. */
int destination_open(struct destination *destination, struct worker *worker, size_t task);
/* Finishes the task if `result` is 0, and else drops what it can. Returns the outcome. */
int destination_end(struct destination *destination, int result);
