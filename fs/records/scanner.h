/* Scanners find where one record ends and what its key is, and check the rest without decoding it.
 *
 * A scanner is given whole lines: the byte before `limit` is a newline, and WINDOW more bytes can
 * be read after it. The sentence that it leaves for a broken record names no file or line. */
#pragma once

#include <stddef.h>

#include "fs/base/buffer.h"
#include "fs/records/format.h"

struct scanner {
    struct record_options options;
    size_t key_name_size;
    size_t key_field;      /* from 0 */
    size_t field_count;    /* that every record must have; 0 for any */
    struct buffer decoded; /* the last key that differed from its spelling */
};

struct record {
    const char *end; /* past its newline */
    const char *key; /* valid until the next scan */
    size_t key_size;
    size_t quoted_newlines;
};

enum scan_result {
    SCAN_DONE,
    SCAN_UNFINISHED, /* a quoted field goes on past `limit` */
    SCAN_MORE_FIELDS,
};

/* These return SCAN_DONE, SCAN_UNFINISHED or a negative errno. */
int scan_tsv(struct scanner *scanner, const char *start, const char *limit, struct record *record);
int scan_csv(struct scanner *scanner, const char *start, const char *limit, struct record *record);
int scan_jsonl(struct scanner *scanner, const char *start, const char *limit,
               struct record *record);

/* Appends the value of the TSV or CSV field at *at to `value` (unless that is NULL), and moves past
 * the delimiter (SCAN_MORE_FIELDS) or the newline (SCAN_DONE) that ends it. */
int scan_field(const struct record_options *options, const char **at, const char *limit,
               struct buffer *value);

/* Where the text from `start` to `end` ends without its line ending. Programs on Windows that
 * translate newlines twice write more than one CR. */
static inline const char *without_line_ending(const char *start, const char *end)
{
    if (end > start && end[-1] == '\n')
        end--;
    while (end > start && end[-1] == '\r')
        end--;
    return end;
}

static inline size_t count_newlines(const char *start, const char *end)
{
    size_t count = 0;
    for (; start < end; start++)
        count += *start == '\n';
    return count;
}
