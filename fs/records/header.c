#include "fs/records/header.h"

#include <string.h>

#include "fs/base/error.h"

enum { SHOWN_SIZE = 120 };

static const char *next_name(const char *name)
{
    return name + strlen(name) + 1;
}

static bool is_same_name(const char *name, const char *key, bool exactly)
{
    if (exactly)
        return !strcmp(name, key);
    name += strspn(name, " ");
    size_t size = strlen(key);
    return !strncasecmp(name, key, size) && !name[size + strspn(name + size, " ")];
}

static size_t count_matches(const char *names, size_t count, struct scanner *scanner, bool exactly)
{
    size_t matches = 0;
    for (size_t field = 0; field < count; field++, names = next_name(names))
        if (is_same_name(names, scanner->options.key, exactly)) {
            scanner->key_field = field;
            matches++;
        }
    return matches;
}

static int shown_size(const char *start, const char *end)
{
    size_t size = without_line_ending(start, end) - start;
    return size < SHOWN_SIZE ? (int)size : SHOWN_SIZE;
}

static bool has_space_after_each_delimiter(const char *name, size_t count)
{
    size_t field = 0;
    while (field < count && (*name == ' ') == (field > 0)) {
        name = next_name(name);
        field++;
    }
    return field == count;
}

static int find_key(const struct header *header, size_t count, struct scanner *scanner)
{
    const char *names = header->names.data, *line = header->line.data;
    size_t matches = count_matches(names, count, scanner, true);
    if (!matches) {
        matches = count_matches(names, count, scanner, false);
        if (matches == 1 && scanner->key_field && !scanner->options.lenient &&
            has_space_after_each_delimiter(names, count))
            return refuse(EINVAL, "a space follows each delimiter, and would be part of every key; "
                                  "remove those spaces, or give --lenient to keep them");
    }
    if (matches > 1)
        return refuse(EINVAL,
                      "the header has %zu columns named '%s'; give --key a number, with --header",
                      matches, scanner->options.key);
    if (!matches)
        return refuse(
            EINVAL,
            "the key '%s' is not among the %zu column%s of the header '%.*s'; check --key, "
            "--format and --delimiter, or pass over a title with --skip LINES",
            scanner->options.key, count, count == 1 ? "" : "s",
            shown_size(line, line + header->line.size), line);
    return 0;
}

/* A spreadsheet pads a title, or a row that groups columns, with empty cells. Real headers have
 * those too, but at the ends: over an index, or over columns that were once in use. */
static bool is_title(const char *name, size_t count)
{
    size_t named = 0, last_named = 0, gaps = 0;
    for (size_t field = 0; field < count; field++, name = next_name(name))
        if (*name) {
            gaps += named++ ? field - last_named - 1 : 0;
            last_named = field;
        }
    return count > 1 && (!last_named || gaps > 1);
}

static int adopt(struct header *header, struct scanner *scanner, struct buffer *names, size_t count,
                 const char *start, const char *end)
{
    if (header->line.size) {
        if (names->size == header->names.size &&
            !memcmp(names->data, header->names.data, names->size))
            return 0;
        const char *first = header->line.data;
        return refuse(
            EINVAL,
            "the header '%.*s' differs from the first file's, '%.*s'; give every file the "
            "same columns in the same order",
            shown_size(start, end), start, shown_size(first, first + header->line.size), first);
    }
    if (scanner->options.key_number && !scanner->options.lenient && is_title(names->data, count))
        return refuse(EINVAL,
                      "'%.*s' looks like a title and not a header; pass over it with --skip LINES, "
                      "or give --lenient to take it as it is",
                      shown_size(start, end), start);
    header->names = *names;
    *names = (struct buffer){0};
    if (buffer_append(&header->line, start, end - start) < 0)
        return -ENOMEM;
    return scanner->options.key_number ? 0 : find_key(header, count, scanner);
}

int header_read_first_row(struct header *header, struct scanner *scanner, const char *start,
                          const char *limit, const char **end)
{
    const struct record_options *options = &scanner->options;
    AUTO_BUFFER names = {0};
    size_t count = 0;
    int result;
    *end = start;
    do {
        result = scan_field(options, end, limit, options->header ? &names : NULL);
        if (options->header && buffer_append(&names, "", 1) < 0)
            return -ENOMEM;
        count++;
    } while (result == SCAN_MORE_FIELDS);
    if (result != SCAN_DONE)
        return result;
    /* Plain TSV is a key and then anything, tabs included. */
    if (!options->lenient && !scanner->field_count &&
        (options->header || options->format == FORMAT_CSV))
        scanner->field_count = count;
    return options->header ? adopt(header, scanner, &names, count, start, *end) : 0;
}

bool header_is_repeated(const struct header *header, const char *start, const char *end)
{
    const char *line = header->line.data;
    size_t size = without_line_ending(line, line + header->line.size) - line;
    return (size_t)(without_line_ending(start, end) - start) == size && !memcmp(start, line, size);
}

void header_free(struct header *header)
{
    buffer_free(&header->line);
    buffer_free(&header->names);
}
