/* JSON Lines: checks a line against RFC 8259, and picks one member or item of its outermost value.
 * As in Python, NaN and Infinity are numbers. Bytes above ASCII are taken as they come. */
#include "fs/records/scanner.h"

#include <ctype.h>
#include <stdlib.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/records/window.h"

#define INLINE __attribute__((always_inline)) static inline

enum { UNICODE_ESCAPE_SIZE = 6, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00 };

static const char escape_letters[] = "\"\\/bfnrt", escape_values[] = "\"\\/\b\f\n\r\t";

/* A line has no newline but its last byte, which no rule below accepts: so none needs a limit. */
struct cursor {
    const char *at;
    const char *window; /* `stops` marks the quotes, backslashes and control characters from here */
    uint64_t stops;
    bool escaped; /* the last string held an escape */
};

static inline lanes stops_in(lanes bytes)
{
    return (lanes)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
}

INLINE void load_window(struct cursor *cursor)
{
    struct window window = window_at(cursor->at);
    cursor->window = cursor->at;
    cursor->stops = window_to_bits((struct window){stops_in(window.a), stops_in(window.b),
                                                   stops_in(window.c), stops_in(window.d)});
}

INLINE void skip_to_stop(struct cursor *cursor)
{
    size_t offset = cursor->at - cursor->window;
    if (offset < WINDOW && cursor->stops >> offset) {
        cursor->at += first_bit(cursor->stops >> offset);
        return;
    }
    for (load_window(cursor); !cursor->stops; load_window(cursor))
        cursor->at += WINDOW;
    cursor->at += first_bit(cursor->stops);
}

/* 0 if it is no escape. */
static size_t escape_size(const char *backslash)
{
    if (backslash[1] != 'u')
        return backslash[1] && strchr(escape_letters, backslash[1]) ? 2 : 0;
    for (size_t i = 2; i < UNICODE_ESCAPE_SIZE; i++)
        if (!isxdigit((unsigned char)backslash[i]))
            return 0;
    return UNICODE_ESCAPE_SIZE;
}

INLINE bool skip_string(struct cursor *cursor)
{
    cursor->at++;
    cursor->escaped = false;
    for (skip_to_stop(cursor); *cursor->at != '"'; skip_to_stop(cursor)) {
        size_t size = *cursor->at == '\\' ? escape_size(cursor->at) : 0;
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
        count = first_bit(~lanes_to_bits((lanes)((lanes)(window_at(cursor->at).a - '0') <= 9)));
    return cursor->at > first;
}

static size_t word_size(const char *at)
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

/* The text between the quotes of a string that skip_string() has accepted. */
static int decode_string(const char *at, const char *end, struct buffer *into)
{
    buffer_truncate(into, 0);
    for (const char *escape; (escape = memchr(at, '\\', end - at));) {
        buffer_append(into, at, escape - at);
        at = escape + escape_size(escape);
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

/* 1, 0 or a negative errno. */
INLINE int is_key_name(struct scanner *scanner, const char *name, const char *end, bool escaped)
{
    if (escaped) {
        if (decode_string(name, end, &scanner->decoded) < 0)
            return -ENOMEM;
        name = scanner->decoded.data;
        end = name + scanner->decoded.size;
    }
    if ((size_t)(end - name) != scanner->key_name_size)
        return false;
    for (const char *wanted = scanner->options.key; name < end; name++, wanted++)
        if (*name != *wanted)
            return false;
    return true;
}

__attribute__((cold)) static int broken(const char *start, const char *at, const char *wanted)
{
    if (at[strspn(at, " \t\r")] == '\n')
        return refuse(EINVAL, "the line ends before its JSON does; mend it, or put each record on "
                              "one line (jq -c . or, for an array of them, jq -c '.[]')");
    return refuse(EINVAL, "broken JSON at byte %zu of the line: expected %s; mend the record",
                  (size_t)(at - start) + 1, wanted);
}

#define IN_STRING "a closing quote, or a valid escape for each backslash and control character"

/* The outermost member or item that is the key, as it is spelled. */
struct found {
    const char *start, *end;
    bool escaped;
};

static inline int take_key(struct scanner *scanner, struct found key, struct record *record)
{
    if (*key.start == '"') {
        key.start++;
        key.end--;
        if (key.escaped) {
            if (decode_string(key.start, key.end, &scanner->decoded) < 0)
                return -ENOMEM;
            key.start = scanner->decoded.data;
            key.end = key.start + scanner->decoded.size;
        }
    }
    record->key = key.start;
    record->key_size = key.end - key.start;
    return SCAN_DONE;
}

__attribute__((cold)) static int missing_key(const struct scanner *scanner, bool array)
{
    if (array && !scanner->options.key_number)
        return refuse(EINVAL, "the record is an array, which has no names; give --key a number, or "
                              "make each of its objects a line (jq -c '.[]')");
    return refuse(
        EINVAL, "the key '%s' is missing from the outermost %s; mend the record, or check --key%s",
        scanner->options.key, array ? "array" : "object",
        array ? "" : ", which is a name in its exact letter case");
}

int scan_jsonl(struct scanner *scanner, const char *start, const char *limit, struct record *record)
{
    (void)limit;
    struct cursor cursor = {.at = start};
    load_window(&cursor);
    skip_spaces(&cursor);
    const char opener = *cursor.at;
    if (opener != '{' && opener != '[')
        return refuse(EINVAL, "the line is not a JSON object or array; mend it, pass over a title "
                              "with --skip LINES, or check --format");
    char outer_closers[JSON_DEPTH_MAX], closer = 0;
    size_t depth = 0, items = 0;
    struct found key = {0};
    do {
        int is_key = false;
        if (closer == '}') {
            skip_spaces(&cursor);
            const char *name = cursor.at;
            if (*name != '"')
                return broken(start, name, "a name in double quotes");
            if (!skip_string(&cursor))
                return broken(start, cursor.at, IN_STRING);
            if (depth == 1)
                is_key = is_key_name(scanner, name + 1, cursor.at - 1, cursor.escaped);
            if (is_key < 0)
                return is_key;
            if (!skip_mark(&cursor, ':'))
                return broken(start, cursor.at, "a colon");
        } else if (depth == 1) {
            is_key = ++items == scanner->options.key_number;
        }

        skip_spaces(&cursor);
        const char *value = cursor.at;
        if (*value == '"') {
            if (!skip_string(&cursor))
                return broken(start, cursor.at, IN_STRING);
        } else if (*value == '{' || *value == '[') {
            if (is_key)
                return refuse(EINVAL,
                              "the key '%s' is an object or array, which has many spellings; use a "
                              "string or a number",
                              scanner->options.key);
            if (depth == JSON_DEPTH_MAX)
                return refuse(EINVAL, "the record nests deeper than %d levels; flatten it",
                              JSON_DEPTH_MAX);
            outer_closers[depth++] = closer;
            closer = *value == '{' ? '}' : ']';
            cursor.at++;
            skip_spaces(&cursor);
            if (*cursor.at != closer)
                continue;
        } else if (!skip_number_or_word(&cursor)) {
            return broken(start, value, "a value");
        }
        if (is_key && key.start)
            return refuse(EINVAL, "the key '%s' stands twice in the record; keep one",
                          scanner->options.key);
        if (is_key)
            key = (struct found){value, cursor.at, cursor.escaped};

        while (depth && !skip_mark(&cursor, ',')) {
            if (*cursor.at != closer)
                return broken(start, cursor.at, closer == '}' ? "',' or '}'" : "',' or ']'");
            cursor.at++;
            closer = outer_closers[--depth];
        }
    } while (depth);
    if (!skip_mark(&cursor, '\n'))
        return broken(start, cursor.at, "the end of the line after one record");
    if (!key.start)
        return missing_key(scanner, opener == '[');
    record->end = cursor.at;
    record->quoted_newlines = 0;
    return take_key(scanner, key, record);
}
