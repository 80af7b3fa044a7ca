/* A record and its key, as the reader gives them. */
#pragma once

#include "fs/records/options.h"

/* This many bytes can be read past the end of any record or key. */
enum { RECORD_PADDING = 64 };

struct record {
    const char *bytes; /* they end in LF */
    const char *key;   /* in the options' key_form; it may point into `bytes` */
    uint32_t size, key_size;
    bool key_missing; /* MISSING_IS_NULL let it in */
};

/* One field of a key as its record spells it, with any quotes and escapes. A missing one is `null`
 * in JSON, and else empty. */
struct key_field {
    const char *text;
    size_t size;
    struct key_name name; /* set only in JSON: the --key, or the part of one, that found it */
};
