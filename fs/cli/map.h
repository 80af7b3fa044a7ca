/* One run of `shufflefs map`. */
#pragma once

#include "fs/cli/map_options.h"
#include "fs/client/attempt.h"
#include "fs/client/supervisor.h"
#include "fs/records/dialect.h"

struct map_run {
    struct map_options options;
    struct supervisor *supervisor;
    struct target shuffle;
    struct client_attempt attempt;
    uint64_t partitions; /* This is 0 if the shuffle has not set them. */
    bool produced;       /* There is output, or a sound reason for none. */
    /* With --key, map.c starts CMD and waits for it, and map_write_records reads its output. */
    int command_output;
    struct dialect dialect; /* The inputs share it. */
    bool input_ended;       /* The input that was read last was read to its end. */
};

/* Checks what it can about the input before an attempt exists. */
int map_check_files(const struct map_options *options);
/* Partitions the FILEs, or `command_output`, into the attempt. */
int map_write_records(struct map_run *run);
