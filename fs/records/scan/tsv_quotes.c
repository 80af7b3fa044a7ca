#include "fs/records/scan/tsv_quotes.h"

const char *tsv_find_opening_quote(const char *at, const char *limit, char delimiter)
{
    const char *quote = memchr(at, '"', limit - at);
    if (quote == at || !quote)
        return quote ? quote : limit;
    for (at = quote; at < limit; at += WINDOW) {
        struct window before = window_at(at - 1);
        uint64_t openers = window_find(window_at(at), '"') &
                           (window_find(before, delimiter) | window_find(before, '\n'));
        if (openers)
            return MIN(at + first_bit(openers), limit);
    }
    return limit;
}

/* Whether the lines from `start` up to the one that holds `last` have equally many fields. */
static bool are_lines_even(const char *start, const char *last, char delimiter)
{
    size_t expected = count_bytes(start, skip_line(start), delimiter);
    for (const char *line = start; line <= last; line = skip_line(line))
        if (!skip_line_ending(line) && count_bytes(line, skip_line(line), delimiter) != expected)
            return false;
    return true;
}

/* Whether it matters if the text from `opener` to `end` is read as one quoted cell. */
static bool is_harmful(const struct dialect *dialect, const char *start, size_t column,
                       const char *opener, const char *end)
{
    bool is_key = dialect_is_key_column(dialect, column), has_header = dialect->header.size;
    /* The words of a text are keys whose quotes pair up across lines by chance. */
    if (memchr(opener, '\n', end - opener))
        return has_header || !is_key || !are_lines_even(start, end, dialect->delimiter);
    if (memchr(opener, dialect->delimiter, end - opener))
        return dialect->key_column_count && column <= dialect_last_key_column(dialect);
    return is_key && count_bytes(opener, end, '"') > 2;
}

int tsv_check_quotes(const struct dialect *dialect, const char *start, const char *limit,
                     bool may_go_on)
{
    const char *newline = rawmemchr(start, '\n');
    size_t column = 0;
    for (const char *at = start; at; column++) {
        const char *end = *at == '"' ? skip_quoted_field(at, limit) : NULL;
        if (*at == '"' && !end && may_go_on)
            return SCAN_UNFINISHED;
        if (end && (*end == dialect->delimiter || skip_line_ending(end)) &&
            is_harmful(dialect, start, column, at, end))
            return refuse(EINVAL,
                          "field %zu is in quotes, as pandas and spreadsheets write one that holds "
                          "a tab, a newline or a quote, but TSV has no quotes; give --format csv "
                          "--delimiter tab, or --lenient to take quotes as text",
                          column + 1);
        at = memchr(at, dialect->delimiter, newline - at);
        at = at ? at + 1 : NULL;
    }
    return SCAN_DONE;
}
