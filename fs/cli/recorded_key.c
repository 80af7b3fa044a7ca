#include "fs/cli/recorded_key.h"

#include <inttypes.h>
#include <xxhash.h>

enum { SETTING_SIZE_MAX = 200 };

/* A setting is one line that loses the blanks at its ends, and commas part the names in it. */
static void append_name(struct buffer *text, struct key_name name)
{
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = name.text[i];
        bool is_at_end = !i || i + 1 == name.size;
        if (byte < ' ' || byte == ',' || byte == '\\' || (byte == ' ' && is_at_end))
            buffer_printf(text, "\\x%02x", byte);
        else
            buffer_append(text, &byte, 1);
    }
}

/* A column is described by its name if it has one of its own, however the options chose it. */
static void append_column(struct buffer *text, const struct dialect *dialect, size_t column)
{
    const char *name = dialect_column_name(dialect, column), *other = dialect->names.data;
    size_t namesakes = 0;
    for (; name && other < dialect->names.data + dialect->names.size; other += strlen(other) + 1)
        namesakes += !strcmp(name, other);
    if (namesakes == 1 && *name)
        append_name(text, key_name_of(name));
    else
        buffer_printf(text, "%zu", column + 1);
}

static int describe_key(const struct dialect *dialect, struct buffer *text)
{
    struct key_name names[KEY_FIELDS_MAX];
    const bool is_json = dialect->format == FORMAT_JSONL;
    size_t count = is_json ? key_names_list(&dialect->options, names) : dialect->key_column_count;
    if (!count)
        return buffer_printf(text, "the whole line");
    for (size_t i = 0; i < count; i++) {
        buffer_append(text, ",", i > 0);
        if (is_json)
            append_name(text, names[i]);
        else
            append_column(text, dialect, dialect->key_columns[i]);
    }
    if (text->size > SETTING_SIZE_MAX && !text->failed) {
        uint64_t hash = XXH3_64bits(text->data, text->size);
        buffer_truncate(text, 0);
        buffer_printf(text, "%zu fields, whose names hash to %016" PRIx64, count, hash);
    }
    return buffer_status(text);
}

/* Compares `own` with a setting, after trying to set it if `may_set` and it is not set yet. */
static int agree(const struct target *shuffle, const char *setting, const struct buffer *own,
                 bool may_set, const char *remedy)
{
    AUTO_BUFFER recorded = {0};
    int result = target_setting(shuffle, setting, &recorded);
    if (!result && !recorded.size && may_set) {
        result = target_configure(shuffle, ".", "%s=%s\n", setting, own->data);
        if (result == -EBUSY)
            result = target_setting(shuffle, setting, &recorded);
    }
    if (result < 0 || !recorded.size || !strcmp(recorded.data, own->data))
        return result;
    return refuse(EBUSY, "the shuffle's %s is `%s`, but this map's is `%s`; %s", setting,
                  recorded.data, own->data, remedy);
}

static int agree_on_both(const struct target *shuffle, const struct dialect *dialect,
                         bool other_key, bool may_set)
{
    AUTO_BUFFER format = {0};
    AUTO_BUFFER key = {0};
    if (dialect_describe_format(dialect, &format) < 0 || describe_key(dialect, &key) < 0)
        return -ENOMEM;
    int result =
        agree(shuffle, "format", &format, may_set,
              "records keep their bytes, so save every input alike, or use another shuffle");
    if (result < 0 || other_key)
        return result;
    return agree(shuffle, "key", &key, may_set,
                 "equal keys would not meet, so check --key, or give --other-key if this is meant, "
                 "as in a join");
}

int recorded_key_check(const struct target *shuffle, const struct dialect *dialect, bool other_key)
{
    return agree_on_both(shuffle, dialect, other_key, false);
}

int recorded_key_set(const struct target *shuffle, const struct dialect *dialect, bool other_key)
{
    return dialect->known ? agree_on_both(shuffle, dialect, other_key, true) : 0;
}
