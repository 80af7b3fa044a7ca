/* Every limit that a user can meet. docs/filesystem.md has the same table. */
#pragma once

#include <stdint.h>

#define MAP_MAX ((uint64_t)INT64_MAX)
#define FILE_SIZE_MAX ((UINT64_C(1) << 40) - 1)

enum {
    PARTITION_MAX = (1 << 24) - 1,
    NAME_LENGTH_MAX = 255,
    EXTENSION_LENGTH_MAX = 63,
    ORIGIN_LENGTH_MAX = 255,
    OPEN_ATTEMPTS_MAX = 10000,
    ATTEMPT_FILES_MAX = 1 << 20,
    RUNS_MAX = 32 << 20,
    CONFIG_SIZE_MAX = 256 << 10,
    CONTROL_LINE_MAX = 64 << 10,
    INDEX_SIZE_MAX = 1 << 30, /* .checksums too */
    HEADER_SIZE_MAX = 1 << 20,
};
