#include "fs/records/scan/key.h"

#include "fs/records/scan/decimal.h"
#include "fs/records/scan/json_tokens.h"

static int refuse_number(struct value value)
{
    int shown = shown_size(value.text, value.text + value.size);
    if (value.type == VALUE_NUMBER)
        return refuse(EINVAL,
                      "the key %.*s has an exponent of more than 18 digits; mend the record", shown,
                      value.text);
    return refuse(EINVAL,
                  "the key '%.*s' is not a decimal number; mend the record, check --key and "
                  "--header, or leave out --numeric",
                  shown, value.text);
}

/* The value may lie in `scratch`. A number keeps its own spelling. */
static int decode_field(const struct scanner *scanner, struct key_field field,
                        struct buffer *scratch, struct value *value)
{
    const bool is_json = scanner->json && scanner->key_field_count;
    if (!field.text) {
        *value =
            is_json ? (struct value){"null", 4, VALUE_WORD} : (struct value){"", 0, VALUE_TEXT};
        return 0;
    }
    *value = (struct value){.text = field.text, .size = field.size, .type = VALUE_TEXT};
    if (!scanner->key_field_count || !field.size)
        return 0;
    if (*field.text != '"') {
        if (is_json)
            value->type = word_size(field.text) ? VALUE_WORD : VALUE_NUMBER;
        return 0;
    }
    buffer_truncate(scratch, 0);
    int result = is_json ? json_decode_string(field.text + 1, field.text + field.size - 1, scratch)
                         : field_append_value(scanner->dialect, field, scratch);
    value->text = scratch->data;
    value->size = scratch->size;
    return result;
}

static int append_numeric(struct buffer *key, struct value value)
{
    while (value.size && is_blank(*value.text)) {
        value.text++;
        value.size--;
    }
    while (value.size &&
           (is_blank(value.text[value.size - 1]) || value.text[value.size - 1] == '\r'))
        value.size--;
    if (!value.size || (value.type == VALUE_WORD && *value.text == 'n'))
        return buffer_append(key, &(char){DECIMAL_ORDER_BELOW_ALL}, 1);
    struct decimal number;
    if (!decimal_parse(value.text, value.size, &number))
        return refuse_number(value);
    return decimal_append_order(&number, key);
}

static int append_value(struct buffer *key, struct value value, bool escapes_nuls)
{
    if (value.type == VALUE_NUMBER) {
        struct decimal number;
        return decimal_parse(value.text, value.size, &number)
                   ? decimal_append_spelling(&number, key)
                   : refuse_number(value);
    }
    const char *at = value.text, *end = at + value.size;
    for (const char *nul; escapes_nuls && (nul = memchr(at, '\0', end - at)); at = nul + 1) {
        buffer_append(key, at, nul + 1 - at);
        buffer_append(key, "\xff", 1);
    }
    return buffer_append(key, at, end - at);
}

static int append_field(const struct scanner *scanner, struct value value, bool is_last,
                        struct buffer *key)
{
    const char ending[] = {'\0', (char)value.type};
    const enum key_form form = scanner->dialect->options.key_form;
    const bool is_typed = scanner->json && scanner->key_field_count;
    if (form == KEY_NUMERIC) {
        int result = append_numeric(key, value);
        return result < 0 || !is_typed ? result : buffer_append(key, ending + 1, 1);
    }
    int result =
        append_value(key, value, form == KEY_ORDERED && (is_typed || scanner->key_field_count > 1));
    if (result < 0)
        return result;
    if (form == KEY_JOINED)
        return buffer_append(key, ending, !is_last);
    return is_last && value.type == VALUE_TEXT ? 0 : buffer_append(key, ending, sizeof ending);
}

int key_build(const struct scanner *scanner, struct buffer *key, struct buffer *scratch)
{
    const size_t count = MAX(scanner->key_field_count, (size_t)1);
    const size_t size_max = 2 * scanner->dialect->options.record_size_max;
    buffer_truncate(key, 0);
    for (size_t i = 0; i < count; i++) {
        struct value value;
        int result = decode_field(scanner, scanner->key_fields[i], scratch, &value);
        if (!result)
            result = append_field(scanner, value, i + 1 == count, key);
        if (result < 0)
            return result;
        if (key->size > size_max)
            return refuse(EINVAL, "the key is twice as long as the limit for a record; name each "
                                  "field in it only once");
    }
    if (!buffer_extend(key, WINDOW))
        return out_of_memory();
    key->size -= WINDOW;
    return 0;
}
