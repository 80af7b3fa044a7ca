/* A key that is given by name shows which line is the header, and what parts its fields. */
#pragma once

#include "fs/records/top/header.h"

/* Looks from `start` on for the header, under any titles and comments. If it returns 0 with
 * row->start set, that is the header and the dialect has its syntax. `may_change_delimiter` is
 * false if the user or the input has stated one. */
int header_search(struct dialect *dialect, bool may_change_delimiter, const char *start,
                  const char *limit, struct row *row);

/* Reads the row at `start` as a header, whose spaces after each delimiter make the dialect padded.
 * Returns as a scanner does. */
int header_read(struct row *row, struct dialect *dialect, const char *start, const char *limit);
