#include "fs/cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/cli/display.h"

#define ERASE_TO_END "\033[K"

enum { BAR_CELLS = 12 };

static uint64_t now_ms(void)
{
    return clock_now() / (NANOSECONDS / 1000);
}

void progress_start(struct progress *progress, uint64_t map, uint64_t total_bytes)
{
    *progress = (struct progress){.on_terminal = isatty(STDERR_FILENO),
                                  .map = map,
                                  .total_bytes = total_bytes,
                                  .started_ms = now_ms()};
}

/* A job in the background would write over the prompt. */
static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void progress_update(struct progress *progress, uint64_t records)
{
    if (!progress->on_terminal)
        return;
    uint64_t now = now_ms();
    if (now - progress->drawn_ms < PROGRESS_PERIOD_MS || is_in_background())
        return;
    progress->drawn_ms = now;
    AUTO_BUFFER line = {0};
    buffer_printf(&line, "map %" PRIu64 "  ", progress->map);
    if (progress->total_bytes) {
        display_progress_bar(&line, progress->bytes, progress->total_bytes, BAR_CELLS);
        buffer_printf(&line, "  ");
    }
    buffer_printf(&line, "%s  %s records", display_size(progress->bytes).text,
                  display_count(records).text);
    if (now > progress->started_ms)
        buffer_printf(&line, "  %s/s",
                      display_size(progress->bytes * 1000 / (now - progress->started_ms)).text);
    /* The cursor rests at the start, so that what CMD prints replaces the line. */
    int columns = display_terminal_size(STDERR_FILENO).columns;
    fprintf(stderr, "\r%.*s" ERASE_TO_END "\r", columns - 1, buffer_text(&line));
    progress->shown = true;
}

void progress_end(struct progress *progress)
{
    if (progress->shown)
        fputs("\r" ERASE_TO_END, stderr);
    progress->shown = false;
}
