#include "fs/job/tasks/counts.h"

#include <jansson.h>

#include "fs/base/cleanup.h"

#define COUNT_NAME "count"
/* A key that has the count's own name is called this. */
#define RENAMED_KEY "count_key"

static char separator_of(const struct dialect *dialect)
{
    return dialect->format == FORMAT_CSV ? dialect->delimiter : '\t';
}

bool count_label_is_key(const struct dialect *dialect)
{
    const struct record_options *options = &dialect->options;
    if (options->key_form == KEY_NUMERIC || dialect->format == FORMAT_JSONL)
        return false;
    return !options->key_count || (dialect->key_column_count == 1 && !dialect->quoted &&
                                   options->missing != MISSING_IS_NULL);
}

static void append_member_name(struct buffer *label, struct key_name name)
{
    if (name.size == strlen(COUNT_NAME) && !memcmp(name.text, COUNT_NAME, name.size))
        name = (struct key_name){RENAMED_KEY, strlen(RENAMED_KEY)};
    bool is_plain = true;
    for (size_t i = 0; i < name.size; i++)
        is_plain &= (unsigned char)name.text[i] >= ' ' && !strchr("\"\\", name.text[i]);
    json_auto_t *string = is_plain ? NULL : json_stringn(name.text, name.size);
    AUTO_FREE char *escaped = string ? json_dumps(string, JSON_ENCODE_ANY) : NULL;
    if (escaped) {
        buffer_printf(label, "%s:", escaped);
        return;
    }
    buffer_append(label, "\"", 1);
    buffer_append(label, name.text, name.size);
    buffer_append(label, "\":", 2);
}

int count_make_label(struct record_reader *reader, const struct record *record,
                     struct buffer *label)
{
    const struct dialect *dialect = record_reader_dialect(reader);
    const struct key_field whole = {
        .text = record->bytes, .size = record->size - 1, .name = {"key", strlen("key")}};
    const struct key_field *fields = &whole;
    ssize_t count = 1;
    if (dialect->options.key_count || dialect->options.streaming)
        count = record_reader_key_fields(reader, record, &fields);
    buffer_truncate(label, 0);
    for (ssize_t i = 0; i < count; i++) {
        if (dialect->format == FORMAT_JSONL) {
            buffer_append(label, i ? "," : "{", 1);
            append_member_name(label, fields[i].name);
        } else if (i) {
            buffer_append(label, &(char){separator_of(dialect)}, 1);
        }
        buffer_append(label, fields[i].text, fields[i].size);
    }
    return count < 0 ? count : buffer_status(label);
}

int count_end_line(const struct dialect *dialect, uint64_t count, struct outlet *outlet)
{
    static const char member[] = ",\"" COUNT_NAME "\":";
    char text[40 + ENTRY_SLACK], *end = text + 40, *at = end;
    *--at = '\n';
    if (dialect->format == FORMAT_JSONL)
        *--at = '}';
    do
        *--at = '0' + count % 10;
    while (count /= 10);
    if (dialect->format == FORMAT_JSONL)
        at = memcpy(at - strlen(member), member, sizeof member - 1);
    else
        *--at = separator_of(dialect);
    return outlet_add_padded(outlet, at, end - at);
}

static void append_column_name(const struct dialect *dialect, const char *name,
                               struct buffer *header)
{
    if (!strcmp(name, COUNT_NAME))
        name = RENAMED_KEY;
    bool is_quoted =
        dialect->quoted && (strpbrk(name, "\"\r\n") || strchr(name, separator_of(dialect)));
    buffer_append(header, "\"", is_quoted);
    for (; *name; name++)
        buffer_append(header, (char[]){*name, *name}, is_quoted && *name == '"' ? 2 : 1);
    buffer_append(header, "\"", is_quoted);
}

int count_make_header(const struct dialect *dialect, struct buffer *header)
{
    if (!dialect->header.size)
        return 0;
    /* Without a key, all the columns are the key. */
    const bool has_key = dialect->key_column_count;
    for (size_t i = 0; has_key ? i < dialect->key_column_count : !!dialect_column_name(dialect, i);
         i++) {
        const char *name = dialect_column_name(dialect, has_key ? dialect->key_columns[i] : i);
        buffer_append(header, &(char){separator_of(dialect)}, i > 0);
        append_column_name(dialect, name ? name : "", header);
    }
    if (dialect->format == FORMAT_LINES) {
        buffer_truncate(header, 0);
        const char *line = dialect->header.data;
        buffer_append(header, line,
                      dialect->options.streaming ? strcspn(line, "\t\n")
                                                 : dialect->header.size - 1);
    }
    return buffer_printf(header, "%c" COUNT_NAME "\n", separator_of(dialect));
}
