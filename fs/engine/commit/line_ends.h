/* A joined view adds a line end to each block of text that lacks one, so the index records which
 * do. Table readers refuse a file with two kinds of line end, so CSV and TSV must keep to one. */
#pragma once

#include "fs/engine/commit/layout.h"

/* Fills the layout's `ends_line` and `newline`, and ends the last line of each file that another
 * follows in its block. `fallback` is the line end for that if the files show none. */
int line_ends_gather(struct layout *layout, enum newline fallback);
