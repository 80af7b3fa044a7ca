/* Makes a record's key, in one of the forms of `enum key_form`, from the fields that a scan found.
 *
 * In KEY_ORDERED a field is followed by a NUL and its type, and a NUL inside it by 0xff. A last
 * field that is text has no such ending, so that a key of one string is usually the
 * string itself. */
#pragma once

#include "fs/records/scan/scanner.h"

enum value_type { VALUE_TEXT = 1, VALUE_NUMBER, VALUE_WORD };

struct value {
    const char *text;
    size_t size;
    enum value_type type;
};

/* Replaces `key` with the key, and a scanner's window after it. This defines the forms. `scratch`
 * is the caller's only so that it can be used again. */
int key_build(const struct scanner *scanner, struct buffer *key, struct buffer *scratch);
