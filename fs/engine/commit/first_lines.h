/* The first lines of files of CSV or TSV. There is a function for each state of the shuffle's
 * `header` setting. */
#pragma once

#include "fs/engine/commit/layout.h"

/* With header=inline, this moves a portion's first record from its block to `line`. That stays
 * empty for a file of just a blank line. */
int first_lines_take_header(struct layout *layout, struct strip_span portion, struct buffer *line);
/* With header=none, this leaves out the BOMs that would land in the middle of a view. */
int first_lines_drop_boms(struct layout *layout);
/* With neither, this refuses files that may well start with headers. */
int first_lines_check_are_records(struct layout *layout);
