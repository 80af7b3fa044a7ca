/* A portion is what one file gives to one block: all of the file, or a partition's runs
 * of .data. */
#pragma once

#include "fs/engine/commit/layout.h"

/* Gives the next portion that has bytes, or the first for a zeroed one. Past the last, `first` is
 * NULL. */
struct strip_span portion_next(const struct layout *layout, struct strip_span portion);

#define FOREACH_PORTION(each, layout)                                                              \
    for (struct strip_span(each) = portion_next(layout, (struct strip_span){0}); (each).first;     \
         (each) = portion_next(layout, each))

struct portion_name {
    char text[NAME_LENGTH_MAX + 1];
};

/* Names it for a message. */
struct portion_name portion_name(const struct layout *layout, struct strip_span portion);

/* Fills `line` with the first record of a portion of text, or as much as a header may have and a
 * little more. `scan` is zeroed, and is left as it was at that record's end. */
int portion_read_first(struct layout *layout, struct strip_span portion, struct buffer *line,
                       struct text_scan *scan);
/* Appends its first bytes as they were written: `size` of them, or all if it has fewer. */
int portion_read_start(struct layout *layout, struct strip_span portion, size_t size,
                       struct buffer *into);
/* Scans enough to tell how its lines end. Compressed text must be unpacked whole for that, so it
 * is refused here if it is cut or damaged. */
int portion_scan_ends(struct layout *layout, struct strip_span portion, struct text_scan *scan);
/* Leaves its first bytes out of its block. */
void portion_drop_start(struct layout *layout, struct strip_span portion, uint64_t size);
