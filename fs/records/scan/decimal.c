#include "fs/records/scan/decimal.h"

#include <inttypes.h>

#define EXPONENT_LIMIT INT64_C(1000000000000000000)

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool take_minus(const char **at, const char *end)
{
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-';
}

static bool parse_exponent(const char *at, const char *end, int64_t *exponent)
{
    if (*at != 'e' && *at != 'E')
        return false;
    at++;
    bool negative = take_minus(&at, end);
    if (at == end)
        return false;
    for (; at < end; at++) {
        if (!is_digit(*at) || *exponent >= EXPONENT_LIMIT / 10)
            return false;
        *exponent = *exponent * 10 + (*at - '0');
    }
    if (negative)
        *exponent = -*exponent;
    return true;
}

bool decimal_parse(const char *text, size_t size, struct decimal *number)
{
    const char *at = text, *end = text + size;
    *number = (struct decimal){.negative = take_minus(&at, end)};
    int64_t seen = 0, before_point = -1, leading_zeros = 0, exponent = 0;
    for (; at < end && (is_digit(*at) || (*at == '.' && before_point < 0)); at++) {
        if (*at == '.') {
            before_point = seen;
            continue;
        }
        if (*at != '0' && !number->digits) {
            number->digits = at;
            leading_zeros = seen;
        }
        seen++;
        if (*at != '0')
            number->digit_count = seen - leading_zeros;
    }
    if (!seen || (at < end && !parse_exponent(at, end, &exponent)))
        return false;
    number->point = (before_point < 0 ? seen : before_point) - leading_zeros + exponent;
    return true;
}

static char take_digit(const char **at)
{
    *at += **at == '.';
    return *(*at)++;
}

static void append_digits(struct buffer *into, const char **at, size_t count)
{
    char *room = buffer_extend(into, count);
    for (size_t i = 0; room && i < count; i++)
        room[i] = take_digit(at);
}

static void append_zeros(struct buffer *into, size_t count)
{
    char *room = buffer_extend(into, count);
    if (room)
        memset(room, '0', count);
}

int decimal_append_spelling(const struct decimal *number, struct buffer *into)
{
    const int64_t count = number->digit_count, point = number->point;
    const char *at = number->digits;
    if (!count)
        return buffer_append(into, "0", 1);
    buffer_append(into, "-", number->negative);
    if (point - count > DECIMAL_ZEROS_MAX || -point > DECIMAL_ZEROS_MAX) {
        append_digits(into, &at, count);
        buffer_printf(into, "e%" PRId64, point - count);
    } else if (point >= count) {
        append_digits(into, &at, count);
        append_zeros(into, point - count);
    } else if (point > 0) {
        append_digits(into, &at, point);
        buffer_append(into, ".", 1);
        append_digits(into, &at, count - point);
    } else {
        buffer_append(into, "0.", 2);
        append_zeros(into, -point);
        append_digits(into, &at, count);
    }
    return buffer_status(into);
}

/* The first byte has the sign and a usual `point`, so that sorting by prefixes gets far. An unusual
 * `point` follows it in eight bytes. Then come the digits in pairs, and a zero. A negative number
 * is its positive one, mirrored. */
enum { ORDER_ZERO = 0x80, ORDER_TINY, ORDER_USUAL, ORDER_HUGE = 0xfe };
enum { USUAL_POINT_MIN = -40, USUAL_POINT_MAX = USUAL_POINT_MIN + ORDER_HUGE - ORDER_USUAL - 1 };

int decimal_append_order(const struct decimal *number, struct buffer *into)
{
    if (!number->digit_count)
        return buffer_append(into, &(unsigned char){ORDER_ZERO}, 1);
    const int64_t point = number->point;
    const bool is_usual = point >= USUAL_POINT_MIN && point <= USUAL_POINT_MAX;
    const size_t size = 2 + (is_usual ? 0 : sizeof point) + (number->digit_count + 1) / 2;
    unsigned char *bytes = buffer_extend(into, size), *out = bytes;
    if (!bytes)
        return out_of_memory();
    if (is_usual) {
        *out++ = ORDER_USUAL + (point - USUAL_POINT_MIN);
    } else {
        *out++ = point < 0 ? ORDER_TINY : ORDER_HUGE;
        for (int shift = 56; shift >= 0; shift -= 8)
            *out++ = (uint64_t)point >> shift;
    }
    const char *at = number->digits;
    for (size_t done = 0; done < number->digit_count; done += 2) {
        int tens = take_digit(&at) - '0';
        *out++ = 1 + 10 * tens + (done + 1 < number->digit_count ? take_digit(&at) - '0' : 0);
    }
    *out = 0;
    if (number->negative) {
        bytes[0] = 2 * ORDER_ZERO - bytes[0];
        for (size_t i = 1; i < size; i++)
            bytes[i] = ~bytes[i];
    }
    return 0;
}
