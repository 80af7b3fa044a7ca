#include "fs/records/top/detect.h"

#include <ctype.h>

#include "fs/records/scan/scanner.h"
#include "fs/records/top/search.h"
#include "fs/records/top/sniff.h"

static void skip_blank_lines(struct top *top, bool with_blanks)
{
    while (top->at < top->limit) {
        top->at = skip_byte_order_marks(top->at);
        const char *next = with_blanks ? skip_line_of_blanks(top->at) : skip_line_ending(top->at);
        if (!next)
            return;
        top->at = next;
    }
}

static int detect_lines(struct dialect *dialect, struct top *top)
{
    if (top->at == top->limit)
        return top->ended ? SCAN_DONE : SCAN_UNFINISHED;
    dialect->known = dialect->keeps_blank_lines = true;
    if (dialect->options.header != HEADER_PRESENT)
        return SCAN_DONE;
    const char *line = top->at;
    top->at = skip_line(line);
    const char *name = skip_byte_order_marks(line);
    buffer_append(&dialect->names, name, without_line_ending(name, top->at) - name);
    if (buffer_append(&dialect->names, "", 1) < 0)
        return -ENOMEM;
    return buffer_append(&dialect->header, line, top->at - line);
}

/* A line that holds an array is one record if the key counts items, and else a list of records. */
static bool is_json_document(const struct record_options *options, const struct top *top)
{
    const char *at = top->at + strspn(top->at, JSON_SPACES);
    if (*at != '[' && *at != '{')
        return false;
    if (skip_line_of_blanks(at + 1))
        return true;
    if (*at == '{' || !strchr("{]", at[1 + strspn(at + 1, " \t")]))
        return false;
    const char *newline = memchr(at, '\n', top->end - at);
    const char *last = newline ? newline - 1 : at;
    while (last > at && strchr(JSON_SPACES, *last))
        last--;
    if (newline && *last != ']')
        return true;
    if (!options->key_count)
        return !newline || newline + strspn(newline, JSON_SPACES) == top->end;
    struct key_name names[KEY_FIELDS_MAX], first_step;
    size_t count = key_names_list(options, names);
    for (size_t i = 0; i < count && key_name_split(&names[i], '.', &first_step); i++) {
        long position = key_name_number(first_step);
        if (position > 0 && position <= KEY_POSITION_USUAL_MAX)
            return false;
    }
    return true;
}

static int detect_json(struct dialect *dialect, struct top *top)
{
    dialect->format = FORMAT_JSONL;
    dialect->delimiter = '\0';
    dialect->quoted = false;
    /* Comments above the first record cannot be JSON, so passing over them loses nothing. */
    skip_blank_lines(top, true);
    while (top->at < top->limit && (*top->at == '#' || !strncmp(top->at, "//", 2))) {
        top->at = skip_line(top->at);
        skip_blank_lines(top, true);
    }
    top->at = top->first_row = skip_byte_order_marks(top->at);
    top->is_json_document = is_json_document(&dialect->options, top);
    dialect->known = !top->ended || top->at + strspn(top->at, JSON_SPACES) < top->end;
    return SCAN_DONE;
}

/* Spreadsheets read a first line such as `sep=;`, and may save it with quotes or empty cells. */
static char stated_separator(const char *line)
{
    bool is_quoted = *line == '"';
    line += is_quoted;
    if (strncasecmp(line, "sep=", 4) != 0 ||
        !(ispunct((unsigned char)line[4]) || line[4] == '\t') || line[4] == '"' ||
        (is_quoted && line[5] != '"'))
        return '\0';
    const char *rest = line + 5 + is_quoted;
    while (*rest == line[4])
        rest++;
    return skip_line_ending(rest) ? line[4] : '\0';
}

static bool is_delimiter_given(const struct record_options *options)
{
    return options->delimiter || options->format == FORMAT_SPACED ||
           (options->format == FORMAT_TSV && options->format_origin == FORMAT_GIVEN);
}

static int take_separator(struct dialect *dialect, char separator)
{
    if (separator == dialect->delimiter)
        return 0;
    if (is_delimiter_given(&dialect->options))
        return refuse(EINVAL, "the line states another separator than the options do; leave out "
                              "--format and --delimiter, or pass over the line with --skip 1");
    dialect->format = FORMAT_CSV;
    dialect->delimiter = separator;
    dialect->quoted = true;
    return 0;
}

/* Passes over comments of one field, if a row of several follows them. */
static void skip_comments(const struct dialect *dialect, struct top *top)
{
    const char *line = top->at;
    while (line < top->limit && (*line == '#' || skip_line_of_blanks(line)) &&
           !memchr(line, dialect->delimiter, skip_line(line) - line))
        line = skip_line(line);
    if (line < top->limit && memchr(line, dialect->delimiter, skip_line(line) - line))
        top->at = line;
}

/* Reads the first row where the key has not shown a header. */
static int read_first_row(struct dialect *dialect, struct top *top, bool has_header,
                          struct row *row)
{
    const struct record_options *options = &dialect->options;
    if (has_header && !options->lenient && !key_has_name(options))
        skip_comments(dialect, top);
    int result =
        options->lenient ? 0 : sniff_layout(dialect, top->at, top->limit - top->at, has_header);
    if (result < 0)
        return result;
    if (!has_header && dialect->format == FORMAT_CSV && options->header == HEADER_UNSAID)
        return refuse(EINVAL, CSV_NEEDS_HEADER_CHOICE);
    if (!has_header && !dialect->quoted) {
        row->start = top->at;
        return SCAN_DONE;
    }
    result = has_header ? header_read(row, dialect, top->at, top->limit)
                        : row_read(row, dialect, top->at, top->limit);
    if (!result && has_header && !options->lenient && !key_has_name(options) &&
        header_is_title(row))
        return refuse(EINVAL,
                      "'%.*s' looks like a title and not a header; pass over it with --skip LINES, "
                      "or give --lenient to take it as it is",
                      shown_size(row->start, row->end), row->start);
    return result;
}

static void take_positions(struct dialect *dialect)
{
    struct key_name names[KEY_FIELDS_MAX];
    dialect->key_column_count = key_names_list(&dialect->options, names);
    for (size_t i = 0; i < dialect->key_column_count; i++)
        dialect->key_columns[i] = key_name_number(names[i]) - 1;
}

/* Turns TSV's quotes on where the sample leaves no doubt, and reads the first row again. */
static int settle_tsv_quotes(struct dialect *dialect, const struct top *top, struct row *row)
{
    if (dialect->format != FORMAT_TSV || dialect->quoted || dialect->options.lenient)
        return 0;
    enum tsv_quotes quotes = sniff_tsv_quotes(dialect, row->start, top->limit - row->start);
    if (quotes == QUOTES_ARE_TEXT)
        return 0;
    if (quotes == QUOTES_ARE_DOUBTFUL)
        return refuse(EINVAL,
                      "the fields are quoted as a spreadsheet does it, and TSV has no quotes; give "
                      "--format csv --delimiter tab, or --lenient to take quotes as text");
    dialect->quoted = true;
    int result = row_read(row, dialect, row->start, top->limit);
    if (result || !dialect->header.size)
        return result;
    dialect_free(dialect);
    return header_adopt(dialect, row);
}

/* Sets the dialect's syntax, header and key, and `row` to the header or the first record. */
static int detect_table(struct dialect *dialect, struct top *top, bool has_separator,
                        struct row *row)
{
    const struct record_options *options = &dialect->options;
    bool may_change_delimiter = !has_separator && !is_delimiter_given(options);
    int result = options->header == HEADER_ABSENT || !options->key_count
                     ? 0
                     : header_search(dialect, may_change_delimiter, top->at, top->limit, row);
    /* Where records may be uneven, nothing later would show that a short one was no header. */
    bool may_be_uneven = dialect->format == FORMAT_SPACED || options->lenient;
    if (row->start && may_be_uneven && options->header == HEADER_UNSAID &&
        !key_may_have_name(options))
        return refuse(EINVAL, "the key's number is past this line's fields, but stands in one of "
                              "them; say whether that names a column with --header or --no-header");
    bool has_header = row->start || options->header == HEADER_PRESENT || key_has_name(options);
    if (!result && !row->start)
        result = read_first_row(dialect, top, has_header, row);
    if (result)
        return result;
    top->at = row->start;
    if (has_header)
        result = header_adopt(dialect, row);
    else
        take_positions(dialect);
    return result ? result : settle_tsv_quotes(dialect, top, row);
}

static int detect_delimited(struct dialect *dialect, struct top *top)
{
    const struct record_options *options = &dialect->options;
    const bool expects_header = options->header == HEADER_PRESENT || key_has_name(options);
    const char *start = top->at;
    skip_blank_lines(top, expects_header);
    char separator = top->at == top->limit || options->lenient ? '\0' : stated_separator(top->at);
    if (separator) {
        if (take_separator(dialect, separator) < 0)
            return -EINVAL;
        start = top->at = skip_line(top->at);
        skip_blank_lines(top, expects_header);
    }
    if (top->at == top->limit)
        return top->ended ? SCAN_DONE : SCAN_UNFINISHED;
    AUTO_ROW row = {0};
    int result = detect_table(dialect, top, separator, &row);
    if (result)
        return result;
    dialect->known = true;
    top->first_row = row.start;
    /* Plain TSV is a key and then anything, tabs included. */
    bool is_table = dialect->format != FORMAT_SPACED && (dialect->header.size || dialect->quoted);
    if (is_table && !options->lenient) {
        /* Either the row is a title, or every record of the table lacks the key. */
        if (row.count <= dialect_last_key_column(dialect))
            return refuse(EINVAL,
                          "'%.*s' has no field %zu; check --key and --delimiter, pass over a title "
                          "with --skip LINES, or give --lenient and --missing for uneven records",
                          shown_size(row.start, row.end), row.start,
                          dialect_last_key_column(dialect) + 1);
        dialect->field_count = row.count;
    }
    /* In a table of one column, a blank line is how a null is written. */
    dialect->keeps_blank_lines = is_table && row.count == 1 && !dialect_last_key_column(dialect);
    if (dialect->header.size)
        top->at = row.end;
    else if (dialect->keeps_blank_lines)
        top->at = start;
    return SCAN_DONE;
}

int dialect_detect(struct dialect *dialect, const struct record_options *options, struct top *top)
{
    *dialect = (struct dialect){.options = *options,
                                .format = options->format,
                                .delimiter = options->delimiter,
                                .padded = options->padded,
                                .quoted = options->format == FORMAT_CSV};
    top->first_row = top->at;
    if (options->format == FORMAT_LINES)
        return detect_lines(dialect, top);
    bool may_be_json = options->format_origin == FORMAT_BY_DEFAULT &&
                       !is_delimiter_given(options) && options->header == HEADER_UNSAID &&
                       key_has_name(options);
    const char *text = skip_byte_order_marks(top->at);
    if (options->format == FORMAT_JSONL || (may_be_json && sniff_is_json(text, top->end - text)))
        return detect_json(dialect, top);
    if (!dialect->delimiter)
        dialect->delimiter = options->format == FORMAT_CSV ? ',' : '\t';
    return detect_delimited(dialect, top);
}
