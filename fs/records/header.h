/* The first row of a TSV or CSV input: it says how many fields a record has and, if it is a header,
 * which of them is the key. */
#pragma once

#include "fs/records/scanner.h"

struct header {
    struct buffer line;  /* as the first input spelled it; empty until there is one */
    struct buffer names; /* each followed by a NUL */
};

/* Sets the scanner's key_field and field_count from the row at `start`, and *end to where that row
 * ends. A header must name the same columns as the one before. Returns as a scanner does. */
int header_read_first_row(struct header *header, struct scanner *scanner, const char *start,
                          const char *limit, const char **end);
bool header_is_repeated(const struct header *header, const char *start, const char *end);
void header_free(struct header *header);
