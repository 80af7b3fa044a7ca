/* The command line of `shufflefs map`. */
#pragma once

#include "fs/client/origin.h"
#include "fs/records/options.h"

struct map_options {
    const char *shuffle;
    uint64_t map;
    bool resume, allow_empty, trust_pipe;
    struct origin origin; /* Parsing adds the options to it, and the caller frees it. */
    struct record_options records;
    bool has_key; /* There is a --key, or --format lines. */
    bool other_key;
    char **command; /* This is NULL without CMD. */
    char **files;
    int file_count;
};

/* Returns false if all that is left to do is to exit with *status. */
bool map_options_parse(int argc, char **argv, struct map_options *options, int *status);
