/* Decimal numbers by their exact value, however many digits they have. */
#pragma once

#include "fs/base/buffer.h"

/* A spelling that would need more zeros than this has an exponent. */
enum { DECIMAL_ZEROS_MAX = 1024 };

/* The value is 0.DIGITS times ten to the power of `point`. */
struct decimal {
    bool negative;
    /* The digits lie in the text, perhaps with its decimal point among them. The first and last are
     * not 0, so zero has none. */
    const char *digits;
    size_t digit_count;
    int64_t point;
};

/* Takes a sign, digits with a decimal point anywhere, and an exponent of up to 18 digits. */
bool decimal_parse(const char *text, size_t size, struct decimal *number);
/* Appends the one spelling of the value, which docs/records.md defines. */
int decimal_append_spelling(const struct decimal *number, struct buffer *into);
/* Appends bytes that memcmp orders as the values, none of which is a prefix of another. The first
 * is above DECIMAL_ORDER_BELOW_ALL. */
int decimal_append_order(const struct decimal *number, struct buffer *into);

enum { DECIMAL_ORDER_BELOW_ALL = 1 };
