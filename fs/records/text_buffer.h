/* The stretch of an input's text that is in memory. It is always filled whole, so that what it
 * holds does not depend on how the input arrives, and a long record is scanned again only when the
 * buffer doubles. */
#pragma once

#include "fs/records/decoder.h"

struct text_buffer {
    struct decoder decoder;
    char *bytes; /* `capacity` of them, and room for a newline and a scanner's window of NULs */
    size_t capacity, capacity_max;
    const char *at;    /* the first byte that is still needed */
    const char *limit; /* the end of the last whole line */
    const char *end;
    uint64_t offset; /* of bytes[0] in the text */
    uint64_t line;   /* of `at` */
    bool ended;      /* the text ends at `end` */
    bool added_newline;
    /* Lines end in CR, so CR and LF trade places as they are read, and scanners need not know. */
    bool swaps_line_ends;
};

/* The caller has set `decoder`, and zeroed the rest. */
int text_buffer_start(struct text_buffer *text, size_t capacity, size_t capacity_max);
/* Drops what is before `at` and reads on, into a larger buffer if nothing was dropped. Gives
 * -EMSGSIZE, with no sentence, if that would be past the limit. */
int text_buffer_refill(struct text_buffer *text);
/* Moves `at` forward, and `line` with it. */
void text_buffer_advance(struct text_buffer *text, const char *to);
/* Moves `at` past this many lines however long, or to the end of the text. */
int text_buffer_skip_lines(struct text_buffer *text, uint64_t count);
/* Turns `swaps_line_ends` on for what has been read too. */
void text_buffer_end_lines_at_cr(struct text_buffer *text);
/* Makes CR and LF trade places in a part of the buffer. */
void text_buffer_swap(struct text_buffer *text, const char *start, const char *end);
/* Where `at` is in the text. */
uint64_t text_buffer_offset(const struct text_buffer *text);
void text_buffer_close(struct text_buffer *text);
