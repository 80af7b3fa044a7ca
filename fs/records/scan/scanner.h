/* Scanners find where one record ends and where its key's fields are, and check the rest without
 * decoding it. The distribution's parsers are too slow for that: libcsv reads 220 MB/s, yajl 530
 * and jansson 40, where five times the speed of awk takes over 1,300. They also lose a record's
 * bounds or spelling.
 *
 * A scanner is given whole lines: the byte before `limit` is a newline, and WINDOW more bytes can
 * be read after it. The sentence that it leaves for a broken record names no file or line. */
#pragma once

#include <sys/param.h>

#include "fs/records/dialect.h"
#include "fs/records/lines.h"
#include "fs/records/record.h"
#include "fs/records/window.h"

enum scan_result {
    SCAN_DONE,
    SCAN_UNFINISHED, /* the record, or a quoted field, goes on past `limit` */
    SCAN_MORE_FIELDS,
};

struct scanner;
/* Returns SCAN_DONE, SCAN_UNFINISHED or a negative errno. */
typedef int scan_function(struct scanner *scanner, const char *start, const char *limit);
struct stretch;
typedef void stretch_function(const struct scanner *scanner, struct stretch *stretch);

struct scanner {
    const struct dialect *dialect;
    scan_function *scan;
    stretch_function *scan_stretch; /* NULL if the dialect has no such short cut */
    size_t last_column;             /* of the key's */
    const char **field_starts;      /* room for those up to the one after last_column */
    struct json_scanner *json;

    /* What the last scan found. */
    const char *end; /* past the record's newline */
    size_t quoted_newlines;
    bool key_missing;       /* some field's text is NULL */
    size_t key_field_count; /* 0 if the whole record is the key */
    struct key_field key_fields[KEY_FIELDS_MAX];
};

/* Call scanner_close() whether or not this succeeds. */
int scanner_open(struct scanner *scanner, const struct dialect *dialect);
void scanner_close(struct scanner *scanner);

scan_function scan_tsv, scan_csv, scan_by_fields, scan_jsonl;
stretch_function scan_delimited_stretch, scan_jsonl_stretch;
int json_scanner_open(struct scanner *scanner);
void json_scanner_close(struct scanner *scanner);

/* Finds the delimited field at *at, and moves past the delimiter (SCAN_MORE_FIELDS) or the newline
 * (SCAN_DONE) that ends it. */
int scan_field(const struct dialect *dialect, const char **at, const char *limit,
               struct key_field *field);
/* Appends such a field without its quotes. */
int field_append_value(const struct dialect *dialect, struct key_field field, struct buffer *value);
/* Returns the byte after the quote that closes the one at `at`, or NULL if there is none yet. */
const char *skip_quoted_field(const char *at, const char *limit);
