/* Writes batches of runs to .data and .index in a thread of its own, so that the daemon stores one
 * batch while the next is being scanned. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "fs/base/buffer.h"

enum {
    RUN_BATCH_MAX = 1024,     /* what one writev takes */
    RUN_COUNT_MAX = 32000000, /* what the daemon takes in one .index */
};

struct run {
    char *bytes;
    uint32_t size, partition;
};

struct run_batch {
    uint32_t count;
    struct run runs[RUN_BATCH_MAX];
};

struct run_files {
    int data, index; /* the caller closes them */
    const char *extension;
};

struct run_writer {
    struct run_files files;
    pthread_t thread;
    bool started;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    const struct run_batch *batch; /* being written; protected by lock */
    bool stopping;                 /* protected by lock */

    /* The thread's while there is a batch, else the caller's. */
    int failure; /* the first, as a negative errno */
    uint64_t data_size, index_lines;
    uint32_t last_partition; /* its run is not in the index yet, since the next may extend it */
    uint64_t last_size;
    struct buffer index;
};

int run_writer_start(struct run_writer *writer, const struct run_files *files);
/* Waits until the batch before is written, even if it fails. This one must then stay as it is until
 * the next call. */
int run_writer_submit(struct run_writer *writer, const struct run_batch *batch);
int run_writer_finish(struct run_writer *writer);
/* Also for a zeroed writer that never started. */
void run_writer_stop(struct run_writer *writer);
