#include "fs/records/dialect.h"

#include <inttypes.h>
#include <sys/param.h>

#include "fs/records/lines.h"

const char *dialect_column_name(const struct dialect *dialect, size_t column)
{
    const char *name = dialect->names.data;
    for (size_t offset = 0; offset < dialect->names.size; offset += strlen(name + offset) + 1)
        if (!column--)
            return name + offset;
    return NULL;
}

bool dialect_is_key_column(const struct dialect *dialect, size_t column)
{
    for (size_t i = 0; i < dialect->key_column_count; i++)
        if (dialect->key_columns[i] == column)
            return true;
    return false;
}

size_t dialect_last_key_column(const struct dialect *dialect)
{
    size_t last = 0;
    for (size_t i = 0; i < dialect->key_column_count; i++)
        last = MAX(last, dialect->key_columns[i]);
    return last;
}

int dialect_describe_format(const struct dialect *dialect, struct buffer *text)
{
    if (dialect->format == FORMAT_LINES)
        return buffer_printf(text, "lines");
    if (dialect->format == FORMAT_SPACED)
        return buffer_printf(text, "text delimited by blanks");
    buffer_printf(text, "%s", format_extension(dialect->format));
    char usual = dialect->format == FORMAT_CSV ? ',' : '\t';
    if (dialect->format == FORMAT_JSONL || (dialect->delimiter == usual && !dialect->padded))
        return buffer_status(text);
    unsigned char delimiter = dialect->delimiter;
    const char *padding = dialect->padded ? " " : "";
    if (delimiter == '\t')
        return buffer_printf(text, " delimited by '\\t%s'", padding);
    if (delimiter < ' ' || delimiter > '~')
        return buffer_printf(text, " delimited by '\\x%02x%s'", delimiter, padding);
    return buffer_printf(text, " delimited by '%c%s'", delimiter, padding);
}

static bool is_same_text(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && !memcmp(buffer_text(a), buffer_text(b), a->size);
}

static int copy_dialect(struct dialect *copy, const struct dialect *dialect)
{
    *copy = *dialect;
    copy->header = copy->names = (struct buffer){0};
    if (buffer_append(&copy->header, dialect->header.data, dialect->header.size) < 0)
        return -ENOMEM;
    return buffer_append(&copy->names, dialect->names.data, dialect->names.size);
}

int dialect_merge(struct dialect *common, const struct dialect *next, const char *name)
{
    if (!common->known) {
        dialect_free(common);
        return copy_dialect(common, next);
    }
    if (!next->known)
        return 0;
    AUTO_BUFFER first = {0};
    AUTO_BUFFER own = {0};
    if (dialect_describe_format(common, &first) < 0 || dialect_describe_format(next, &own) < 0)
        return -ENOMEM;
    if (!is_same_text(&first, &own))
        return refuse(EINVAL,
                      "%s: line %" PRIu64 ": it is %s, but the first file is %s; records keep "
                      "their bytes, so save every file alike",
                      name, next->first_line, own.data, first.data);
    if (!common->header.size && common->field_count && next->field_count &&
        common->field_count != next->field_count)
        return refuse(EINVAL,
                      "%s: line %" PRIu64 ": it has %zu fields where the first file has %zu; give "
                      "every file the same columns, or --lenient to allow uneven records",
                      name, next->first_line, next->field_count, common->field_count);
    if (is_same_text(&common->names, &next->names))
        return 0;
    const char *header = buffer_text(&next->header), *other = buffer_text(&common->header);
    return refuse(EINVAL,
                  "%s: line %" PRIu64 ": the header '%.*s' differs from the first file's, '%.*s'; "
                  "give every file the same columns in the same order",
                  name, next->first_line, shown_size(header, header + next->header.size), header,
                  shown_size(other, other + common->header.size), other);
}

void dialect_free(struct dialect *dialect)
{
    buffer_free(&dialect->header);
    buffer_free(&dialect->names);
}
