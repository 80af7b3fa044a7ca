/* Scanners find where one record ends and what its key is, and check the rest without decoding it.
 * The distribution's parsers are too slow for that: libcsv reads 220 MB/s, yajl 530 and jansson 40,
 * where five times the speed of awk takes over 1,300. They also lose a record's bounds or spelling.
 *
 * A scanner is given whole lines: the byte before `limit` is a newline, and WINDOW more bytes can
 * be read after it. The sentence that it leaves for a broken record names no file or line. */
#pragma once

#include <stddef.h>

#include "fs/base/buffer.h"
#include "fs/records/format.h"
#include "fs/records/window.h"

enum { JSON_SHAPE_GAPS_MAX = 256 };

/* A sound JSON record with its strings, numbers and words cut out. A line that has the same text
 * in the gaps between such values is sound too, and has its key in the same place. */
struct json_shape {
    char gaps[JSON_SHAPE_GAPS_MAX][WINDOW];
    unsigned char gap_sizes[JSON_SHAPE_GAPS_MAX];
    size_t gap_count, gap_before_key;
    bool too_large;
    unsigned misses_left; /* in a row, before it is given up */
    unsigned rest;        /* records until another is learnt */
};

struct scanner {
    struct record_options options;
    lanes delimiters; /* the delimiter in every lane */
    size_t key_name_size;
    size_t key_field;      /* from 0 */
    size_t field_count;    /* that every record must have; 0 for any */
    struct buffer decoded; /* the last key that differed from its spelling */
    struct json_shape shape;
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

static inline void scanner_init(struct scanner *scanner, const struct record_options *options)
{
    *scanner = (struct scanner){.options = *options,
                                .delimiters = (lanes){0} + (unsigned char)options->delimiter,
                                .key_name_size = strlen(options->key),
                                .key_field = options->key_number ? options->key_number - 1 : 0};
}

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

static inline size_t count_bytes(const char *start, const char *end, char wanted)
{
    size_t count = 0;
    for (; start < end; start++)
        count += *start == wanted;
    return count;
}
