#include "fs/base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

#include "fs/base/error.h"

enum { LAST_CODE_POINT = 0x10ffff, DIGITS_MAX = 20 };

bool text_take_number(const char **text, uint64_t max, uint64_t *number)
{
    const char *at = *text;
    uint64_t value = 0;
    for (; *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *at - '0', &value))
            return false;
    if (at == *text || value > max)
        return false;
    *text = at;
    *number = value;
    return true;
}

bool text_to_number(const char *text, uint64_t max, uint64_t *number)
{
    return text_take_number(&text, max, number) && !*text;
}

char *text_write_number(char *into, uint64_t number)
{
    char digits[DIGITS_MAX];
    char *first = digits + sizeof digits;
    do
        *--first = '0' + number % 10;
    while (number /= 10);
    return mempcpy(into, first, digits + sizeof digits - first);
}

int text_append_number(struct buffer *into, uint64_t number)
{
    char digits[DIGITS_MAX];
    return buffer_append(into, digits, text_write_number(digits, number) - digits);
}

int text_copy(const char *text, char **copy)
{
    *copy = text ? strdup(text) : NULL;
    return text && !*copy ? out_of_memory() : 0;
}

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static int append_escaped(struct buffer *into, const char *text, bool keep_controls)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8_locale);
    locale_t previous = uselocale(utf8_locale);
    for (size_t left = strlen(text), length; left; text += length, left -= length) {
        wchar_t character;
        length = mbrtowc(&character, text, left, &(mbstate_t){0});
        if (length > left || character > LAST_CODE_POINT ||
            (!keep_controls && iswcntrl(character))) {
            buffer_printf(into, "\\x%02x", (unsigned char)*text);
            length = 1;
        } else {
            buffer_append(into, text, length);
        }
    }
    uselocale(previous);
    return buffer_status(into);
}

int text_append_printable(struct buffer *into, const char *text)
{
    return append_escaped(into, text, false);
}

int text_append_utf8(struct buffer *into, const char *text)
{
    return append_escaped(into, text, true);
}

int text_append_message(struct buffer *into, size_t max, const char *format, va_list arguments)
{
    char message[TEXT_MESSAGE_MAX + 1];
    vsnprintf(message, MIN(max + 1, sizeof message), format, arguments);
    return text_append_printable(into, message);
}
