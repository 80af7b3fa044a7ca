/* Steps over JSON's strings, numbers and words, as RFC 8259 spells them. As in Python, NaN and
 * Infinity are numbers. Bytes above ASCII are taken as they come. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"
#include "fs/records/window.h"

/* 0 if it is no escape. */
__attribute__((cold, pure)) size_t json_escape_size(const char *backslash);
/* Appends the value of the text between the quotes of a sound string. */
int json_decode_string(const char *at, const char *end, struct buffer *into);

/* A line has no newline but its last byte, which no rule below accepts: so none needs a limit. */
struct cursor {
    const char *at;
    bool wide;    /* The caller is a WIDE_FUNCTION. */
    bool escaped; /* a string so far held an escape */
};

static inline lanes stops_in(lanes bytes)
{
    return (lanes)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
}

#ifdef __x86_64__
WIDE_FUNCTION static inline uint64_t stops_in_wide_lanes(const char *at)
{
    typedef unsigned char bytes __attribute__((vector_size(32)));
    bytes low, high;
    memcpy(&low, at, sizeof low);
    memcpy(&high, at + sizeof low, sizeof high);
    /* Flipping one bit brings the quote next to the control characters. */
    wide_lanes first = (wide_lanes)(((low ^ 2) <= ' ') | (low == '\\'));
    wide_lanes second = (wide_lanes)(((high ^ 2) <= ' ') | (high == '\\'));
    return (uint32_t)__builtin_ia32_pmovmskb256(first) |
           (uint64_t)__builtin_ia32_pmovmskb256(second) << 32;
}
#endif

INLINE uint64_t stops_in_window(const struct cursor *cursor)
{
#ifdef __x86_64__
    if (cursor->wide)
        return stops_in_wide_lanes(cursor->at);
#endif
    struct window window = window_at(cursor->at);
    return window_to_bits((struct window){stops_in(window.a), stops_in(window.b),
                                          stops_in(window.c), stops_in(window.d)});
}

/* Moves to the next quote, backslash or control character. */
INLINE void skip_to_stop(struct cursor *cursor)
{
    for (;; cursor->at += WINDOW) {
        uint64_t stops = stops_in_window(cursor);
        if (stops) {
            cursor->at += first_bit(stops);
            return;
        }
    }
}

INLINE bool skip_string(struct cursor *cursor)
{
    cursor->at++;
    for (skip_to_stop(cursor); *cursor->at != '"'; skip_to_stop(cursor)) {
        size_t size = *cursor->at == '\\' ? json_escape_size(cursor->at) : 0;
        if (!size)
            return false;
        cursor->at += size;
        cursor->escaped = true;
    }
    cursor->at++;
    return true;
}

INLINE void skip_spaces(struct cursor *cursor)
{
    while ((unsigned char)*cursor->at <= ' ' &&
           (*cursor->at == ' ' || *cursor->at == '\r' || *cursor->at == '\t'))
        cursor->at++;
}

/* Skips `wanted` if it is next, or next after spaces. */
INLINE bool skip_mark(struct cursor *cursor, char wanted)
{
    if (__builtin_expect(*cursor->at != wanted, 0)) {
        skip_spaces(cursor);
        if (*cursor->at != wanted)
            return false;
    }
    cursor->at++;
    return true;
}

INLINE bool skip_digits(struct cursor *cursor)
{
    const char *first = cursor->at;
    for (unsigned count = sizeof(lanes); count == sizeof(lanes); cursor->at += count)
        count = first_bit(~lanes_to_bits((lanes)((lanes)(lanes_at(cursor->at) - '0') <= 9)));
    return cursor->at > first;
}

static inline size_t word_size(const char *at)
{
    static const char words[][10] = {"null", "true", "false", "NaN", "Infinity", "-Infinity"};
#pragma GCC unroll 6
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!memcmp(at, words[i], strlen(words[i])))
            return strlen(words[i]);
    return 0;
}

INLINE bool skip_number_or_word(struct cursor *cursor)
{
    const char *start = cursor->at;
    if (*cursor->at == '-')
        cursor->at++;
    const char *digits = cursor->at;
    if (!skip_digits(cursor)) {
        cursor->at = start + word_size(start);
        return cursor->at > start;
    }
    if (*digits == '0' && cursor->at > digits + 1)
        return false;
    if (*cursor->at == '.') {
        cursor->at++;
        if (!skip_digits(cursor))
            return false;
    }
    if (*cursor->at != 'e' && *cursor->at != 'E')
        return true;
    cursor->at += cursor->at[1] == '+' || cursor->at[1] == '-' ? 2 : 1;
    return skip_digits(cursor);
}
