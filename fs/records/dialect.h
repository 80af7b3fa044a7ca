/* A dialect is all that is needed to scan an input's records: the user's options, and what the top
 * of the input adds to them. Once made it is only read, so threads can share it. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/records/options.h"

struct dialect {
    struct record_options options;
    bool known;          /* false if the input held neither a header nor a record */
    uint64_t first_line; /* of the header or the first record */
    enum record_format format;
    char delimiter;
    bool padded;        /* spaces after a delimiter belong to it */
    bool quoted;        /* fields may be quoted as in CSV */
    size_t field_count; /* that every record must have; 0 for any */
    bool keeps_blank_lines;
    /* The key's columns, from 0. There are none in JSON, or if the whole record is the key. */
    uint32_t key_columns[KEY_FIELDS_MAX];
    size_t key_column_count;
    struct buffer header; /* its line, without a BOM and ending in LF; empty if there is none */
    struct buffer names;  /* the header's columns, each followed by a NUL */
};

/* The header's name for a column, or NULL without a header. */
const char *dialect_column_name(const struct dialect *dialect, size_t column);
bool dialect_is_key_column(const struct dialect *dialect, size_t column);
size_t dialect_last_key_column(const struct dialect *dialect);
/* Appends the format with any unusual delimiter, such as "csv delimited by ';'". */
int dialect_describe_format(const struct dialect *dialect, struct buffer *text);
/* Makes a zeroed `common` the dialect of a job's first input that has one, and refuses a later
 * input, called `name`, whose records cannot stand among the first one's. */
int dialect_merge(struct dialect *common, const struct dialect *next, const char *name);
void dialect_free(struct dialect *dialect);
