/* TSV and CSV. scan_field() defines the syntax. scan_by_windows() gives the same answer for
 * well-formed records 64 bytes at a time, and hands every other record back to it. */
#include "fs/records/scanner.h"

#include "fs/base/error.h"
#include "fs/records/window.h"

static void keep(struct buffer *value, const char *start, const char *end)
{
    if (value)
        buffer_append(value, start, end - start);
}

/* Returns the byte after the closing quote, or NULL if there is none yet. */
static const char *scan_quoted(const char *at, const char *limit, struct buffer *value)
{
    for (;;) {
        const char *quote = memchr(at + 1, '"', limit - at - 1);
        if (!quote)
            return NULL;
        bool doubled = quote[1] == '"';
        keep(value, at + 1, quote + doubled);
        at = quote + 1;
        if (!doubled)
            return at;
    }
}

int scan_field(const struct record_options *options, const char **at, const char *limit,
               struct buffer *value)
{
    bool csv = options->format == FORMAT_CSV, quoted = csv && **at == '"';
    const char *start = quoted ? scan_quoted(*at, limit, value) : *at;
    if (!start)
        return SCAN_UNFINISHED;
    const char *stop = start;
    while (*stop != options->delimiter && *stop != '\n')
        stop++;
    const char *end = *stop == '\n' ? without_line_ending(start, stop) : stop;
    if (csv && memchr(start, '\r', end - start))
        return refuse(EINVAL, "a carriage return stands outside quotes with no newline after it; "
                              "quote that field, or end the lines with newlines");
    if (quoted && end > start)
        return refuse(EINVAL, "text follows the closing quote of a field; write a quote inside a "
                              "field as \"\", close every quote, and check --delimiter");
    keep(value, start, end);
    if (value && value->failed)
        return out_of_memory();
    *at = stop + 1;
    return *stop == '\n' ? SCAN_DONE : SCAN_MORE_FIELDS;
}

static int check_field_count(const struct scanner *scanner, size_t count)
{
    const struct record_options *options = &scanner->options;
    const char *plural = count == 1 ? "" : "s";
    if (count <= scanner->key_field)
        return refuse(EINVAL,
                      "the key, field %zu, is missing: the record has %zu field%s; mend the "
                      "record, or check --key, --format and --delimiter",
                      scanner->key_field + 1, count, plural);
    if (!scanner->field_count || count == scanner->field_count)
        return SCAN_DONE;
    return refuse(EINVAL,
                  "the record has %zu field%s where the %s has %zu; %s, pass over a title with "
                  "--skip LINES, or allow uneven records with --lenient",
                  count, plural, options->header ? "header" : "first", scanner->field_count,
                  options->format == FORMAT_CSV
                      ? "quote fields that hold a delimiter or a newline, check --delimiter"
                      : "read quoted fields with --format csv --delimiter tab");
}

__attribute__((noinline)) static int scan_by_fields(struct scanner *scanner, const char *start,
                                                    const char *limit, struct record *record)
{
    buffer_truncate(&scanner->decoded, 0);
    const char *at = start;
    size_t count = 0;
    int result;
    do {
        struct buffer *value = count++ == scanner->key_field ? &scanner->decoded : NULL;
        result = scan_field(&scanner->options, &at, limit, value);
    } while (result == SCAN_MORE_FIELDS);
    if (result != SCAN_DONE)
        return result;
    *record = (struct record){at, buffer_text(&scanner->decoded), scanner->decoded.size,
                              count_bytes(start, at, '\n') - 1};
    return check_field_count(scanner, count);
}

/* Bit N is the parity of bits 0 to N: set from an opening quote to just before its closing one. */
static inline uint64_t running_parity(uint64_t bits)
{
#pragma GCC unroll 6
    for (unsigned shift = 1; shift < WINDOW; shift *= 2)
        bits ^= bits << shift;
    return bits;
}

/* Not __builtin_popcountll, which is a call on the baseline x86-64. */
static inline size_t count_bits(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* What one window holds of a record, outside quotes, and what the next must know of it. */
struct marks {
    uint64_t delimiters, newlines;
    uint64_t ends_in_quotes;   /* all ones or zero */
    uint64_t ends_with_closer; /* one or zero */
    uint64_t starts_field;     /* one or zero */
    size_t quoted_newlines;
    bool has_quotes; /* stays set, which makes its branch predictable */
};

/* The bits up to and including the first newline. */
static inline uint64_t in_record(const struct marks *marks)
{
    return marks->newlines ^ (marks->newlines - 1);
}

/* Takes what is quoted out of `marks`. False if a quote or a CR stands where none is usual. */
static inline bool apply_quotes(struct marks *marks, const char *at, struct window window)
{
    uint64_t quotes = window_find(window, '"'), returns = window_find(window, '\r');
    marks->has_quotes |= (quotes & in_record(marks)) != 0;
    if (marks->has_quotes) {
        uint64_t inside = running_parity(quotes) ^ marks->ends_in_quotes;
        uint64_t closers = quotes & ~inside, quoted_newlines = marks->newlines & inside;
        uint64_t after_closer = closers << 1 | marks->ends_with_closer;
        marks->delimiters &= ~inside;
        marks->newlines &= ~inside;
        returns &= ~inside;
        uint64_t may_open = marks->delimiters << 1 | marks->starts_field | after_closer;
        uint64_t may_follow = marks->delimiters | marks->newlines | quotes | returns;
        if (((quotes & inside & ~may_open) | (after_closer & ~may_follow)) & in_record(marks))
            return false;
        if (quoted_newlines)
            marks->quoted_newlines += count_bits(quoted_newlines & in_record(marks));
        marks->ends_in_quotes = -(inside >> 63);
        marks->ends_with_closer = closers >> 63;
    }
    marks->starts_field = marks->delimiters >> 63;
    returns &= in_record(marks);
    return !returns || at[first_bit(returns) + 1] == '\n';
}

__attribute__((always_inline)) static inline int scan_by_windows(struct scanner *scanner,
                                                                 const char *start,
                                                                 const char *limit,
                                                                 struct record *record, bool csv)
{
    const size_t key_field = scanner->key_field;
    const char *key = start, *key_end = NULL, *newline;
    size_t delimiters = 0;
    struct marks marks = {.starts_field = 1};
    for (const char *at = start;; at += WINDOW) {
        if (csv && at >= limit)
            return scan_by_fields(scanner, start, limit, record);
        struct window window = window_at(at);
        marks.delimiters = window_find_lanes(window, scanner->delimiters);
        marks.newlines = window_find(window, '\n');
        if (csv && !apply_quotes(&marks, at, window))
            return scan_by_fields(scanner, start, limit, record);
        uint64_t left = marks.delimiters & in_record(&marks);
        for (; left && !key_end; left &= left - 1) {
            if (delimiters++ == key_field)
                key_end = at + first_bit(left);
            else
                key = at + first_bit(left) + 1;
        }
        if (scanner->field_count)
            delimiters += count_bits(left);
        if (marks.newlines) {
            newline = at + first_bit(marks.newlines);
            break;
        }
        if (!csv && key_end && !scanner->field_count) {
            newline = memchr(at + WINDOW, '\n', limit - at - WINDOW);
            break;
        }
    }
    if (newline >= limit || delimiters < key_field ||
        (scanner->field_count && delimiters + 1 != scanner->field_count))
        return scan_by_fields(scanner, start, limit, record);
    if (!key_end)
        key_end = without_line_ending(key, newline);
    if (csv && *key == '"') {
        key++;
        key_end--;
        if (memchr(key, '"', key_end - key))
            return scan_by_fields(scanner, start, limit, record);
    }
    *record = (struct record){newline + 1, key, key_end - key, marks.quoted_newlines};
    return SCAN_DONE;
}

int scan_tsv(struct scanner *scanner, const char *start, const char *limit, struct record *record)
{
    return scan_by_windows(scanner, start, limit, record, false);
}

int scan_csv(struct scanner *scanner, const char *start, const char *limit, struct record *record)
{
    return scan_by_windows(scanner, start, limit, record, true);
}
