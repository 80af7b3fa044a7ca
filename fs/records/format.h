/* The record formats, and what a user says about an input. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum record_format { FORMAT_NONE, FORMAT_TSV, FORMAT_CSV, FORMAT_JSONL };

enum {
    RECORD_SIZE_MAX = 64 << 20, /* with its newline */
    JSON_DEPTH_MAX = 1024,
};

struct record_options {
    enum record_format format;
    char delimiter;
    const char *key;     /* as the user wrote it */
    uint32_t key_number; /* from 1; 0 when the key is a name */
    bool header;
    bool lenient; /* take the input as it is, however unlikely its shape */
    uint64_t skipped_lines;
};

/* These two give FORMAT_NONE for anything they do not know. */
enum record_format format_from_name(const char *name);
enum record_format format_from_path(const char *path);
/* Also the extension of its partitions. */
const char *format_name(enum record_format format);
