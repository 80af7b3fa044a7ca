/* The line that `map --key` keeps up to date on standard error, when that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PROGRESS_PERIOD_MS = 100 };

struct progress {
    bool on_terminal, shown;
    uint64_t map, bytes, total_bytes; /* The total is 0 when it is unknown. */
    uint64_t started_ms, drawn_ms;
};

void progress_start(struct progress *progress, uint64_t map, uint64_t total_bytes);
/* Draws at most once a period. */
void progress_update(struct progress *progress, uint64_t records);
/* Leaves the terminal's line empty. */
void progress_end(struct progress *progress);
