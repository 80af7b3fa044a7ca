#include "fs/records/top/header.h"

#include "fs/base/limits.h"
#include "fs/records/scan/scanner.h"

int row_read(struct row *row, const struct dialect *dialect, const char *start, const char *limit)
{
    buffer_truncate(&row->names, 0);
    *row = (struct row){.start = start, .end = start, .names = row->names};
    size_t padded = 0;
    int result;
    do {
        struct key_field field;
        result = scan_field(dialect, &row->end, limit, &field);
        if (result != SCAN_DONE && result != SCAN_MORE_FIELDS)
            return result;
        padded += result == SCAN_MORE_FIELDS && field.text[field.size + 1] == ' ';
        row->count++;
        size_t size = row->names.size;
        if (field_append_value(dialect, field, &row->names) < 0)
            return -ENOMEM;
        /* A name ends at a NUL of its own, so that the NULs count the names. */
        buffer_truncate(&row->names, size + strlen(row->names.data + size));
        row->filled += row->names.size > size;
        if (buffer_append(&row->names, "", 1) < 0)
            return -ENOMEM;
    } while (result == SCAN_MORE_FIELDS);
    row->padded = padded && padded + 1 == row->count && *start != ' ';
    return SCAN_DONE;
}

void row_free(struct row *row)
{
    buffer_free(&row->names);
}

static const char *next_name(const char *name)
{
    return name + strlen(name) + 1;
}

/* Spreadsheets leave no-break spaces round names too. */
static struct key_name trimmed(struct key_name name)
{
    for (size_t before = SIZE_MAX; name.size && name.size != before;) {
        before = name.size;
        size_t leading =
            is_blank(*name.text) + 2 * (before > 1 && !memcmp(name.text, "\xc2\xa0", 2));
        name.text += leading;
        name.size -= leading;
        if (name.size && is_blank(name.text[name.size - 1]))
            name.size--;
        else if (name.size > 1 && !memcmp(name.text + name.size - 2, "\xc2\xa0", 2))
            name.size -= 2;
    }
    return name;
}

static bool is_same_name(struct key_name column, struct key_name key, bool exactly)
{
    if (exactly)
        return column.size == key.size && !memcmp(column.text, key.text, key.size);
    column = trimmed(column);
    key = trimmed(key);
    return column.size == key.size && !strncasecmp(column.text, key.text, key.size);
}

/* Returns how many columns have this name, exactly or else roughly, and sets *column to
 * the last. */
static size_t find_name(const struct row *row, struct key_name key, uint32_t *column)
{
    size_t matches = 0;
    for (int exactly = 1; exactly >= 0 && !matches && key.size; exactly--) {
        const char *name = row->names.data;
        for (size_t i = 0; i < row->count; i++, name = next_name(name))
            if (is_same_name(key_name_of(name), key, exactly)) {
                *column = i;
                matches++;
            }
    }
    return matches;
}

struct key_columns {
    uint32_t columns[KEY_FIELDS_MAX];
    size_t count;
    bool any_named, any_beyond;
    struct key_name unknown, repeated; /* a name that no column has, and one that several have */
};

static bool add_named_column(struct key_columns *key, const struct row *row, struct key_name name)
{
    size_t matches = find_name(row, name, &key->columns[key->count]);
    if (matches > 1)
        key->repeated = name;
    key->count += matches > 0;
    key->any_named |= matches > 0;
    return matches;
}

static void add_column(struct key_columns *key, const struct row *row, struct key_name name)
{
    long position = key_name_number(name);
    bool is_beyond = position > (long)row->count;
    if ((position < 1 || is_beyond) && add_named_column(key, row, name))
        return;
    if (position < 1)
        key->unknown = name;
    else
        key->columns[key->count++] = position - 1;
    key->any_beyond |= is_beyond;
}

static struct key_columns find_key(const struct row *row, const struct record_options *options)
{
    struct key_columns key = {0};
    for (size_t i = 0; i < options->key_count; i++) {
        struct key_name rest = key_name_of(options->keys[i]), name;
        /* Data may well hold "1,2", so a list of numbers is a name only in a sure header. */
        bool may_be_name = options->header == HEADER_PRESENT || key_has_name(options);
        if (may_be_name && strchr(rest.text, ',') && add_named_column(&key, row, rest))
            continue;
        while (key_name_split(&rest, ',', &name))
            add_column(&key, row, name);
    }
    return key;
}

bool header_names_key(const struct row *row, const struct record_options *options)
{
    struct key_columns key = find_key(row, options);
    return key.any_named && !key.any_beyond && !key.unknown.text;
}

/* A spreadsheet pads a title, or a row that groups columns, with empty cells. Real headers have
 * those too, but at the ends: over an index, or over columns that were once in use. */
bool header_is_title(const struct row *row)
{
    const char *name = row->names.data;
    size_t named = 0, last_named = 0, gaps = 0;
    for (size_t field = 0; field < row->count; field++, name = next_name(name))
        if (*name) {
            gaps += named++ ? field - last_named - 1 : 0;
            last_named = field;
        }
    return row->count > 1 && (!last_named || gaps > 1);
}

int header_check_size(const char *start, const char *end)
{
    if (end - start <= HEADER_SIZE_MAX)
        return 0;
    return refuse(EINVAL,
                  "the header is longer than the limit of %d MiB; check that the first line is "
                  "one, and that it ends in a newline",
                  HEADER_SIZE_MAX >> 20);
}

int header_adopt(struct dialect *dialect, const struct row *row)
{
    if (header_check_size(row->start, row->end) < 0)
        return -EINVAL;
    struct key_columns key = find_key(row, &dialect->options);
    if (key.unknown.text)
        return refuse(EINVAL,
                      "the key '%.*s' is not among the %zu column%s of the header '%.*s'; check "
                      "--key, --format and --delimiter, or pass over a title with --skip LINES",
                      (int)key.unknown.size, key.unknown.text, row->count,
                      row->count == 1 ? "" : "s", shown_size(row->start, row->end), row->start);
    if (key.repeated.text)
        return refuse(EINVAL,
                      "the header has %zu columns named '%.*s'; give --key a number, with --header",
                      find_name(row, key.repeated, &(uint32_t){0}), (int)key.repeated.size,
                      key.repeated.text);
    memcpy(dialect->key_columns, key.columns, sizeof key.columns);
    dialect->key_column_count = key.count;
    buffer_append(&dialect->header, row->start,
                  without_line_ending(row->start, row->end) - row->start);
    if (buffer_append(&dialect->header, "\n", 1) < 0)
        return -ENOMEM;
    return buffer_append(&dialect->names, row->names.data, row->names.size);
}
