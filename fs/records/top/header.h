/* Finds the key's columns in a row of delimited text. */
#pragma once

#include "fs/records/dialect.h"

struct row {
    const char *start, *end;
    size_t count;        /* of its fields */
    size_t filled;       /* of those that are not empty */
    bool padded;         /* it has delimiters, and a space follows each */
    struct buffer names; /* the fields' values, each followed by a NUL */
};

#define AUTO_ROW __attribute__((cleanup(row_free))) struct row

/* Replaces `row` with the one at `start`. Returns as a scanner does. */
int row_read(struct row *row, const struct dialect *dialect, const char *start, const char *limit);
void row_free(struct row *row);

/* Whether the row has a column for each field of the key, and is named by at least one. */
bool header_names_key(const struct row *row, const struct record_options *options);
/* Whether the row looks like a title, or like one that groups columns. */
bool header_is_title(const struct row *row);
/* Refuses a header that would reach from `start` to `end`, if that is too long. */
int header_check_size(const char *start, const char *end);
/* Makes the row the dialect's header, and finds the key's columns in it. */
int header_adopt(struct dialect *dialect, const struct row *row);
