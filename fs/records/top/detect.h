/* Works out an input's dialect from its top. */
#pragma once

#include "fs/records/dialect.h"

struct top {
    const char *at;    /* It moves to where the records start, or to the line at fault. */
    const char *limit; /* Whole lines end here. */
    const char *end;   /* The bytes read so far end here, and NULs follow. */
    bool ended;        /* There are no more. */
    const char *first_row;
    bool is_json_document; /* The records are not one to a line. */
};

/* Sets a dialect that holds nothing to free. Returns as a scanner does: SCAN_UNFINISHED asks for a
 * longer top. */
int dialect_detect(struct dialect *dialect, const struct record_options *options, struct top *top);
