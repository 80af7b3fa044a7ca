#include "fs/records/top/search.h"

#include "fs/records/scan/scanner.h"

#define USUAL_DELIMITERS ",;\t|"

enum { TITLE_LINES_MAX = 20 };

struct search {
    const struct dialect *stated; /* the syntax that the options give */
    bool may_change_delimiter;
    const char *start, *limit;
    struct row *row;
};

/* A line that names the key. `line` is NULL for none. */
struct match {
    const char *line;
    size_t width;
    struct dialect dialect;
};

int header_read(struct row *row, struct dialect *dialect, const char *start, const char *limit)
{
    const struct record_options *options = &dialect->options;
    if (header_check_size(start, skip_line(start)) < 0)
        return -EINVAL;
    if (dialect->quoted && dialect->delimiter != ' ' && !options->lenient) {
        struct dialect padded = *dialect;
        padded.padded = true;
        if (!row_read(row, &padded, start, limit) && row->padded) {
            dialect->padded = true;
            return SCAN_DONE;
        }
    }
    return row_read(row, dialect, start, limit);
}

static struct match match_as(const struct search *search, const char *line, struct dialect dialect)
{
    /* Comments may be many, so the quotes of one are not followed into the next. */
    const char *limit = *line == '#' ? skip_line(line) : search->limit;
    if (header_read(search->row, &dialect, line, limit) ||
        !header_names_key(search->row, &dialect.options))
        return (struct match){0};
    return (struct match){.line = line, .width = search->row->count, .dialect = dialect};
}

static struct match match_line(const struct search *search, const char *line)
{
    struct dialect other = *search->stated;
    struct match stated = match_as(search, line, other);
    if (!stated.line && other.format == FORMAT_TSV && !other.options.lenient) {
        other.quoted = true;
        stated = match_as(search, line, other);
    }
    /* Without an extension, a line that reads `a,b` is more likely two columns than one. */
    if (stated.width > 1 || (stated.line && other.options.format_origin != FORMAT_BY_DEFAULT))
        return stated;
    other.format = FORMAT_CSV;
    other.quoted = true;
    for (const char *delimiter = USUAL_DELIMITERS; *delimiter && search->may_change_delimiter;
         delimiter++) {
        other.delimiter = *delimiter;
        struct match match = match_as(search, line, other);
        if (match.width > 1)
            return match;
    }
    return stated;
}

/* A cell may hold a list, which looks like a header under the list's own delimiter. The lines above
 * are then rows of the table that the cell is in. */
static bool shares_another_table(const struct search *search, const struct match *header,
                                 const char *line)
{
    struct row *row = search->row;
    struct dialect other = {.quoted = true};
    for (const char *delimiter = USUAL_DELIMITERS; *delimiter; delimiter++) {
        other.delimiter = *delimiter;
        if (*delimiter == header->dialect.delimiter || row_read(row, &other, line, skip_line(line)))
            continue;
        size_t width = row->count;
        if (width > 1 && !row_read(row, &other, header->line, search->limit) && row->count == width)
            return true;
    }
    return false;
}

/* Whether a line above the header is evidently no row of its table. `is_set_off` says that a blank
 * line comes between them. */
static bool is_title(const struct search *search, const struct match *header, const char *line,
                     bool is_set_off)
{
    struct row *row = search->row;
    const char *end = skip_line(line);
    if (shares_another_table(search, header, line))
        return false;
    if (row_read(row, &header->dialect, line, end))
        return true;
    if (row->count < header->width || (header->width > 1 && row->filled == (*row->names.data != 0)))
        return true;
    if (row->filled > 1 && header_is_title(row))
        return true;
    if (!is_set_off)
        return false;
    bool is_prose = header->width == 1 ? memchr(line, ' ', end - line) != NULL
                                       : row->padded && !header->dialect.padded;
    return is_prose || row->filled != header->width;
}

static bool has_only_titles_above(const struct search *search, const struct match *header)
{
    const char *last_blank = search->start;
    for (const char *line = search->start; line < header->line; line = skip_line(line))
        if (line[strspn(line, (char[]){' ', '\r', header->dialect.delimiter, '\0'})] == '\n')
            last_blank = line;
    for (const char *line = search->start; line < header->line; line = skip_line(line))
        if (*line != '#' && !skip_line_of_blanks(line) &&
            !is_title(search, header, line, line < last_blank))
            return false;
    return true;
}

/* A header may start with `#` too, and then a row below it may hold the key's name as a value. */
static bool is_comment_on(const struct match *comment, const struct match *header)
{
    size_t size = without_line_ending(header->line, skip_line(header->line)) - header->line;
    return comment->width != header->width ||
           memmem(comment->line, header->line - comment->line, header->line, size);
}

static struct match find_header(const struct search *search, size_t titles_max)
{
    struct match comment = {0};
    size_t titles = 0;
    for (const char *line = search->start; line < search->limit && titles <= titles_max;
         line = skip_line(line)) {
        if (skip_line_of_blanks(line) || (*line == '#' && comment.line))
            continue;
        struct match match = match_line(search, line);
        if (*line == '#') {
            comment = match;
            continue;
        }
        if (comment.line)
            return match.line && is_comment_on(&comment, &match) ? match : comment;
        if (match.line)
            return match;
        titles++;
    }
    return comment;
}

int header_search(struct dialect *dialect, bool may_change_delimiter, const char *start,
                  const char *limit, struct row *row)
{
    const struct record_options *options = &dialect->options;
    const struct search search = {.stated = dialect,
                                  .may_change_delimiter =
                                      may_change_delimiter && key_may_have_name(options),
                                  .start = start,
                                  .limit = limit,
                                  .row = row};
    /* A small number is too common as a value to be looked for further down. And only the check of
     * each record's width would show that a wrong line was taken. */
    bool looks_down =
        !options->lenient && dialect->format != FORMAT_SPACED && key_may_have_name(options);
    struct match header = find_header(&search, looks_down ? TITLE_LINES_MAX : 0);
    if (header.line && header.width == 1 && !key_has_name(options) &&
        options->header == HEADER_UNSAID)
        header.line = NULL;
    if (header.line && !has_only_titles_above(&search, &header))
        header.line = NULL;
    if (!header.line) {
        row->start = NULL;
        return 0;
    }
    *dialect = header.dialect;
    return row_read(row, dialect, header.line, limit);
}
