/* The command line of `shufflefs map`. */
#pragma once

#include "fs/records/format.h"

struct map_options {
    const char *shuffle;
    uint64_t map;
    bool resume, allow_empty;
    struct record_options records; /* its key is NULL without --key */
    char **command;                /* or NULL */
    char **files;
    int file_count;
};

/* False if there is nothing more to do than to exit with *status. */
bool map_options_parse(int argc, char **argv, struct map_options *options, int *status);
