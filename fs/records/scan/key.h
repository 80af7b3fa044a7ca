/* Makes a record's key, in one of the forms of `enum key_form`, from the fields that a scan found.
 *
 * In KEY_ORDERED a field is followed by a NUL and its type, and a NUL inside it by 0xff. A last
 * field that is text has no such ending, so that a key of one string is usually the string itself.
 */
#pragma once

#include "fs/records/scan/scanner.h"

enum value_type { VALUE_TEXT = 1, VALUE_NUMBER, VALUE_WORD };

struct value {
    const char *text;
    size_t size;
    enum value_type type;
};

/* The quick ways below make no key longer than this. */
enum { QUICK_KEY_SIZE_MAX = 1024 };

/* Replaces `key` with the key, and a scanner's window after it. This defines the forms. `scratch`
 * is the caller's only so that it can be used again. */
int key_build(const struct scanner *scanner, struct buffer *key, struct buffer *scratch);

static inline bool is_plain_integer(const char *text, size_t size)
{
    if (*text == '-') {
        if (text[1] == '0')
            return false;
        text++;
        size--;
    }
    /* No digit follows a JSON number, so this counts its own. */
    size_t digits = 0;
    for (unsigned count = sizeof(lanes); count == sizeof(lanes); digits += count)
        count = first_bit(~lanes_to_bits((lanes)((lanes)(lanes_at(text + digits) - '0') <= 9)));
    return digits == size;
}

/* Returns false unless the field's value stands in the record just as it is. */
static inline bool value_in_place(const struct scanner *scanner, const struct key_field *field,
                                  struct value *value)
{
    *value = (struct value){.text = field->text, .size = field->size, .type = VALUE_TEXT};
    if (!scanner->json && !scanner->dialect->quoted)
        return true;
    if (*field->text == '"') {
        value->text++;
        value->size -= 2;
        if (scanner->json)
            return !scanner->escaped || !memchr(value->text, '\\', value->size);
        return !memchr(value->text, '"', value->size);
    }
    if (!scanner->json)
        return true;
    value->type = VALUE_NUMBER;
    return is_plain_integer(field->text, field->size);
}

/* Copies `value` in whole lanes. Returns true if it, or perhaps what follows it, holds a NUL. */
static inline bool copy_value(char *into, struct value value)
{
    lanes nuls = {0};
    size_t done = 0;
    do {
        lanes bytes = lanes_at(value.text + done);
        memcpy(into + done, &bytes, sizeof bytes);
        nuls |= (lanes)(bytes == 0);
        done += sizeof bytes;
    } while (done < value.size);
    return lanes_to_bits(nuls);
}

/* Sets the record's key as key_build() would, or returns false. The key lies in the record or else
 * at *room, which then moves past it, and must have QUICK_KEY_SIZE_MAX + WINDOW bytes. */
static inline bool key_build_quickly(const struct scanner *scanner, enum key_form form, char **room,
                                     struct record *record)
{
    const size_t count = scanner->key_field_count;
    struct value value;
    if (form == KEY_NUMERIC || scanner->key_missing ||
        !value_in_place(scanner, scanner->key_fields, &value))
        return false;
    if (count == 1 && (form == KEY_JOINED || value.type == VALUE_TEXT)) {
        record->key = value.text;
        record->key_size = value.size;
        return true;
    }
    char *key = *room;
    size_t size = 0;
    for (size_t next = 1;; next++) {
        if (size + value.size > QUICK_KEY_SIZE_MAX)
            return false;
        if (copy_value(key + size, value) && form == KEY_ORDERED)
            return false;
        size += value.size;
        if (next < count || (form == KEY_ORDERED && value.type != VALUE_TEXT)) {
            key[size] = '\0';
            key[size + 1] = (char)value.type;
            size += form == KEY_ORDERED ? 2 : 1;
        }
        if (next == count)
            break;
        if (!value_in_place(scanner, &scanner->key_fields[next], &value))
            return false;
    }
    record->key = key;
    record->key_size = size;
    *room += size;
    return true;
}
