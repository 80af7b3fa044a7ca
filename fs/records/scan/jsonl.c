/* JSON Lines: checks a line, and finds the key's values in it. scan_by_tokens() defines the syntax;
 * scan_by_shape() is a short cut for records that are shaped alike. */
#include "fs/records/scan/scanner.h"

#include "fs/base/error.h"
#include "fs/records/scan/json_paths.h"
#include "fs/records/scan/json_tokens.h"
#include "fs/records/scan/stretch.h"

enum { SHAPE_GAPS_MAX = 256, SHAPE_MISSES = 4, SHAPE_REST = 64, SHORT_RECORD_SIZE = 256 };

/* A sound record with its strings, numbers and words cut out. A line that has the same text in the
 * gaps between such values is sound too, and has its key's values in the same places. */
struct json_shape {
    size_t gap_count;
    bool too_large;
    unsigned misses_left; /* in a row, before it is given up */
    unsigned rest;        /* records until another is learnt */
    size_t key_field_count;
    size_t gaps_before_key[KEY_FIELDS_MAX];
    struct key_name key_names[KEY_FIELDS_MAX];
    unsigned char gap_sizes[SHAPE_GAPS_MAX];
    char gaps[SHAPE_GAPS_MAX][WINDOW];
};

struct json_scanner {
    struct json_paths paths;
    struct json_shape shape;
};

int json_scanner_open(struct scanner *scanner)
{
    scanner->json = calloc(1, sizeof *scanner->json);
    if (!scanner->json)
        return out_of_memory();
    return json_paths_build(&scanner->json->paths, &scanner->dialect->options);
}

void json_scanner_close(struct scanner *scanner)
{
    if (scanner->json)
        json_paths_free(&scanner->json->paths);
    free(scanner->json);
}

__attribute__((cold)) static int broken(const char *start, const char *at, const char *wanted)
{
    if (at[strspn(at, " \t\r")] == '\n')
        return refuse(
            EINVAL, "the line ends before its JSON does; mend it, or put each record on one line");
    return refuse(EINVAL, "broken JSON at byte %zu of the line: expected %s; mend the record",
                  (size_t)(at - start) + 1, wanted);
}

#define IN_STRING "a closing quote, or a valid escape for each backslash and control character"

static void learn_gap(struct json_shape *shape, const char *start, const char *end)
{
    shape->too_large |= shape->gap_count == SHAPE_GAPS_MAX || end - start > WINDOW;
    if (shape->too_large)
        return;
    memcpy(shape->gaps[shape->gap_count], start, end - start);
    shape->gap_sizes[shape->gap_count++] = end - start;
}

/* An object or array that a key's path leads into. */
struct open_step {
    struct json_step *step;
    long items;
};

/* Moves past a member's name and colon. With a `parent`, sets *step to the name's step, if any. */
INLINE int scan_name(struct json_paths *paths, const char *start, struct cursor *cursor,
                     const struct json_step *parent, struct json_step **step)
{
    skip_spaces(cursor);
    const char *name = cursor->at;
    if (*name != '"')
        return broken(start, name, "a name in double quotes");
    if (!skip_string(cursor))
        return broken(start, cursor->at, IN_STRING);
    if (parent) {
        struct key_name found = {.text = name + 1, .size = cursor->at - name - 2};
        if (cursor->escaped && json_paths_decode_name(paths, &found) < 0)
            return -ENOMEM;
        *step = json_step_by_name(parent, found);
    }
    return skip_mark(cursor, ':') ? 0 : broken(start, cursor->at, "a colon");
}

/* Notes in the paths' steps what the record holds. Fills `shape`, unless that is NULL. */
static int scan_values(struct scanner *scanner, const char *start, struct json_shape *shape)
{
    struct json_paths *paths = &scanner->json->paths;
    struct cursor cursor = {.at = start};
    skip_spaces(&cursor);
    if (*cursor.at != '{' && *cursor.at != '[')
        return refuse(EINVAL, "the line is not a JSON object or array; mend it, pass over a title "
                              "with --skip LINES, or check --format");
    char outer_closers[JSON_DEPTH_MAX], closer = 0;
    /* The outermost `on_path` of the `depth` open objects and arrays are on some key's path. */
    struct open_step open[KEY_PATH_STEPS_MAX + 1];
    size_t depth = 0, on_path = 0, values = 0;
    const char *gap = start;
    do {
        struct open_step *parent = depth && depth == on_path ? &open[depth - 1] : NULL;
        struct json_step *step = depth ? NULL : json_paths_start_record(paths);
        if (closer == '}') {
            int result = scan_name(paths, start, &cursor, parent ? parent->step : NULL, &step);
            if (result < 0)
                return result;
        } else if (parent) {
            step = json_step_by_index(parent->step, parent->items++);
        }

        skip_spaces(&cursor);
        const char *value = cursor.at;
        if (step && json_paths_note(paths, step, value, values) < 0)
            return -EINVAL;
        if (*value == '{' || *value == '[') {
            if (depth == JSON_DEPTH_MAX)
                return refuse(EINVAL, "the record nests deeper than %d levels; flatten it",
                              JSON_DEPTH_MAX);
            if (step && step->first_child)
                open[on_path++] = (struct open_step){.step = step};
            outer_closers[depth++] = closer;
            closer = *value == '{' ? '}' : ']';
            cursor.at++;
            skip_spaces(&cursor);
            if (*cursor.at != closer)
                continue;
        } else {
            if (*value == '"' && !skip_string(&cursor))
                return broken(start, cursor.at, IN_STRING);
            if (*value != '"' && !skip_number_or_word(&cursor))
                return broken(start, value, "a value");
            if (step)
                step->value_end = cursor.at;
            if (shape)
                learn_gap(shape, gap, value);
            gap = cursor.at;
            values++;
        }

        while (depth && !skip_mark(&cursor, ',')) {
            if (*cursor.at != closer)
                return broken(start, cursor.at, closer == '}' ? "',' or '}'" : "',' or ']'");
            cursor.at++;
            closer = outer_closers[--depth];
            on_path = MIN(on_path, depth);
        }
    } while (depth);
    if (!skip_mark(&cursor, '\n'))
        return broken(start, cursor.at, "the end of the line after one record");
    if (shape)
        learn_gap(shape, gap, cursor.at);
    scanner->end = cursor.at;
    return SCAN_DONE;
}

__attribute__((noinline)) static int scan_by_tokens(struct scanner *scanner, const char *start,
                                                    struct json_shape *shape)
{
    int result = scan_values(scanner, start, shape);
    if (result)
        return result;
    struct json_choice choices[KEY_FIELDS_MAX];
    int count = json_paths_choose(&scanner->json->paths, choices);
    if (count < 0)
        return count;
    scanner->key_field_count = count;
    scanner->key_missing = false;
    for (int i = 0; i < count; i++) {
        const struct json_step *step = choices[i].step;
        scanner->key_missing |= !step;
        scanner->key_fields[i] =
            (struct key_field){.text = step ? step->value : NULL,
                               .size = step ? step->value_end - step->value : 0,
                               .name = choices[i].name};
        if (shape && step) {
            shape->gaps_before_key[i] = step->values_before;
            shape->key_names[i] = choices[i].name;
        }
    }
    if (shape)
        shape->key_field_count = count;
    return SCAN_DONE;
}

/* Not memcmp: a call in the loop below would push its state out of the registers. */
INLINE bool starts_with_gap(const char *at, const char *gap, size_t size)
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

/* Moves the cursor past the record, and notes where each gap starts. Returns false if the record
 * has another shape. */
INLINE bool scan_gaps(const struct json_shape *shape, struct cursor *cursor,
                      const char *gap_starts[SHAPE_GAPS_MAX])
{
    const size_t gap_count = shape->gap_count;
    for (size_t gap = 0; starts_with_gap(cursor->at, shape->gaps[gap], shape->gap_sizes[gap]);
         gap++) {
        gap_starts[gap] = cursor->at;
        cursor->at += shape->gap_sizes[gap];
        if (gap + 1 == gap_count)
            return true;
        if (!(*cursor->at == '"' ? skip_string(cursor) : skip_number_or_word(cursor)))
            break;
    }
    return false;
}

INLINE struct value key_value(const struct json_shape *shape, const char *const *gap_starts,
                              size_t index)
{
    size_t gap = shape->gaps_before_key[index];
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): each gap was passed */
    const char *text = gap_starts[gap] + shape->gap_sizes[gap];
    return (struct value){.text = text, .size = gap_starts[gap + 1] - text, .type = VALUE_TEXT};
}

static bool scan_by_shape(struct scanner *scanner, const struct json_shape *shape,
                          const char *start)
{
    const char *gap_starts[SHAPE_GAPS_MAX];
    struct cursor cursor = {.at = start};
    if (!scan_gaps(shape, &cursor, gap_starts))
        return false;
    for (size_t i = 0; i < shape->key_field_count; i++) {
        struct value value = key_value(shape, gap_starts, i);
        scanner->key_fields[i] =
            (struct key_field){.text = value.text, .size = value.size, .name = shape->key_names[i]};
    }
    scanner->key_field_count = shape->key_field_count;
    scanner->key_missing = false;
    scanner->end = cursor.at;
    return true;
}

INLINE void scan_stretch(const struct json_shape *shape, struct stretch *shared, bool wide,
                         enum key_form form, size_t count)
{
    const char *gap_starts[SHAPE_GAPS_MAX];
    struct stretch stretch = *shared;
    while (stretch_has_room(&stretch)) {
        struct cursor cursor = {.at = stretch.at, .wide = wide};
        if (!scan_gaps(shape, &cursor, gap_starts))
            break;
        enum quoting quoting = cursor.escaped ? QUOTING_JSON_ESCAPED : QUOTING_JSON;
        size_t key_size = 0, index = 0;
        while (index < count &&
               stretch_add_field(&stretch, &key_size, key_value(shape, gap_starts, index), quoting,
                                 form, index, count))
            index++;
        if (index < count)
            break;
        /* A short record's end is found again, so the next scan need not wait for the cursor. */
        const char *end =
            cursor.at - stretch.at > SHORT_RECORD_SIZE ? cursor.at : skip_line(stretch.at);
        stretch_add_record(&stretch, without_line_ending(stretch.at, end), end);
    }
    *shared = stretch;
}

WIDE_FUNCTION static void scan_wide_stretch(const struct json_shape *shape, struct stretch *stretch,
                                            enum key_form form)
{
    STRETCH_SPECIALISE(scan_stretch, form, shape->key_field_count, shape, stretch, true);
}

void scan_jsonl_stretch(const struct scanner *scanner, struct stretch *stretch)
{
    struct json_shape *shape = &scanner->json->shape;
    const enum key_form form = scanner->dialect->options.key_form;
    const char *start = stretch->at;
    if (!shape->misses_left)
        return;
    if (has_wide_lanes())
        scan_wide_stretch(shape, stretch, form);
    else
        scan_stretch(shape, stretch, false, form, shape->key_field_count);
    if (stretch->at != start)
        shape->misses_left = SHAPE_MISSES;
}

int scan_jsonl(struct scanner *scanner, const char *start, const char *limit)
{
    (void)limit;
    struct json_shape *shape = &scanner->json->shape;
    if (shape->misses_left) {
        bool fits = scan_by_shape(scanner, shape, start);
        shape->misses_left = fits ? SHAPE_MISSES : shape->misses_left - 1;
        if (fits)
            return SCAN_DONE;
    }
    if (shape->misses_left || shape->rest--)
        return scan_by_tokens(scanner, start, NULL);
    shape->gap_count = 0;
    shape->too_large = false;
    int result = scan_by_tokens(scanner, start, shape);
    shape->misses_left = result || shape->too_large || scanner->key_missing ? 0 : SHAPE_MISSES;
    shape->rest = SHAPE_REST;
    return result;
}
