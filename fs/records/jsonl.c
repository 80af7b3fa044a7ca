/* JSON Lines: checks a line, and picks one member or item of its outermost value. scan_by_tokens()
 * defines the syntax; scan_by_shape() is a short cut for records that are shaped alike. */
#include "fs/records/scanner.h"

#include "fs/base/error.h"
#include "fs/records/json_tokens.h"

enum { SHAPE_MISSES = 4, SHAPE_REST = 64 };

/* 1, 0 or a negative errno. */
INLINE int is_key_name(struct scanner *scanner, const char *name, const char *end, bool escaped)
{
    if (escaped) {
        if (json_decode_string(name, end, &scanner->decoded) < 0)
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

static inline int take_key(struct scanner *scanner, struct found key, const char *end,
                           struct record *record)
{
    if (*key.start == '"') {
        key.start++;
        key.end--;
        if (key.escaped) {
            if (json_decode_string(key.start, key.end, &scanner->decoded) < 0)
                return -ENOMEM;
            key.start = scanner->decoded.data;
            key.end = key.start + scanner->decoded.size;
        }
    }
    *record = (struct record){end, key.start, key.end - key.start, 0};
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

static void learn_gap(struct json_shape *shape, const char *start, const char *end, bool before_key)
{
    shape->too_large |= shape->gap_count == JSON_SHAPE_GAPS_MAX || end - start > WINDOW;
    if (shape->too_large)
        return;
    if (before_key)
        shape->gap_before_key = shape->gap_count;
    memcpy(shape->gaps[shape->gap_count], start, end - start);
    shape->gap_sizes[shape->gap_count++] = end - start;
}

/* Fills `shape`, unless that is NULL. */
__attribute__((noinline)) static int scan_by_tokens(struct scanner *scanner, const char *start,
                                                    struct record *record, struct json_shape *shape)
{
    struct cursor cursor = {.at = start};
    skip_spaces(&cursor);
    const char opener = *cursor.at;
    if (opener != '{' && opener != '[')
        return refuse(EINVAL, "the line is not a JSON object or array; mend it, pass over a title "
                              "with --skip LINES, or check --format");
    char outer_closers[JSON_DEPTH_MAX], closer = 0;
    size_t depth = 0, items = 0;
    struct found key = {0};
    const char *gap = start;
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
        if (shape && *value != '{' && *value != '[') {
            learn_gap(shape, gap, value, is_key);
            gap = cursor.at;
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
    if (shape)
        learn_gap(shape, gap, cursor.at, false);
    return take_key(scanner, key, cursor.at, record);
}

/* Not memcmp: a call in the loop below would push its state out of the registers. */
static inline bool starts_with_gap(const char *at, const char *gap, size_t size)
{
    for (size_t done = 0;; done += sizeof(lanes)) {
        size_t same =
            first_bit(~lanes_to_bits((lanes)(lanes_at(at + done) == lanes_at(gap + done))));
        if (done + same >= size)
            return true;
        if (same < sizeof(lanes))
            return false;
    }
}

/* Returns the size of the record, or 0 if it has another shape. */
static inline size_t scan_by_shape(const struct json_shape *shape, const char *start,
                                   struct found *key)
{
    struct cursor cursor = {.at = start};
    for (size_t gap = 0; starts_with_gap(cursor.at, shape->gaps[gap], shape->gap_sizes[gap]);
         gap++) {
        const char *value = cursor.at += shape->gap_sizes[gap];
        if (gap + 1 == shape->gap_count)
            return cursor.at - start;
        if (!(*value == '"' ? skip_string(&cursor) : skip_number_or_word(&cursor)))
            break;
        if (__builtin_expect_with_probability(gap == shape->gap_before_key, 0, 0.99))
            *key = (struct found){value, cursor.at, cursor.escaped};
    }
    return 0;
}

int scan_jsonl(struct scanner *scanner, const char *start, const char *limit, struct record *record)
{
    (void)limit;
    struct json_shape *shape = &scanner->shape;
    if (shape->misses_left) {
        struct found key = {0};
        size_t size = scan_by_shape(shape, start, &key);
        shape->misses_left = size ? SHAPE_MISSES : shape->misses_left - 1;
        if (size && key.start)
            return take_key(scanner, key, start + size, record);
    }
    if (shape->misses_left || shape->rest--)
        return scan_by_tokens(scanner, start, record, NULL);
    shape->gap_count = 0;
    shape->too_large = false;
    int result = scan_by_tokens(scanner, start, record, shape);
    shape->misses_left = result || shape->too_large ? 0 : SHAPE_MISSES;
    shape->rest = SHAPE_REST;
    return result;
}
