#include "fs/records/scan/json_tokens.h"

#include <ctype.h>
#include <stdlib.h>

enum { UNICODE_ESCAPE_SIZE = 6, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00 };

static const char escape_letters[] = "\"\\/bfnrt", escape_values[] = "\"\\/\b\f\n\r\t";

size_t json_escape_size(const char *backslash)
{
    if (backslash[1] != 'u')
        return backslash[1] && strchr(escape_letters, backslash[1]) ? 2 : 0;
    for (size_t i = 2; i < UNICODE_ESCAPE_SIZE; i++)
        if (!isxdigit((unsigned char)backslash[i]))
            return 0;
    return UNICODE_ESCAPE_SIZE;
}

static uint32_t code_unit(const char *backslash)
{
    char digits[5] = {0};
    memcpy(digits, backslash + 2, 4);
    return strtoul(digits, NULL, 16);
}

/* Not wcrtomb, which refuses the lone surrogates that JSON allows. */
static void append_code_point(struct buffer *into, uint32_t point)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    unsigned char bytes[4];
    for (unsigned i = more; i; i--, point >>= 6)
        bytes[i] = 0x80 | (point & 0x3f);
    bytes[0] = leads[more] | point;
    buffer_append(into, bytes, more + 1);
}

int json_decode_string(const char *at, const char *end, struct buffer *into)
{
    for (const char *escape; (escape = memchr(at, '\\', end - at));) {
        buffer_append(into, at, escape - at);
        at = escape + json_escape_size(escape);
        if (escape[1] != 'u') {
            buffer_append(into, &escape_values[strchr(escape_letters, escape[1]) - escape_letters],
                          1);
            continue;
        }
        uint32_t point = code_unit(escape);
        if ((point & ~0x3ffU) == HIGH_SURROGATE && at[0] == '\\' && at[1] == 'u' &&
            (code_unit(at) & ~0x3ffU) == LOW_SURROGATE) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (code_unit(at) & 0x3ff));
            at += UNICODE_ESCAPE_SIZE;
        }
        append_code_point(into, point);
    }
    return buffer_append(into, at, end - at);
}
