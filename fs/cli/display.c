#include "fs/cli/display.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <wchar.h>

struct figure display_size(uint64_t bytes)
{
    struct figure figure;
    double scaled = bytes;
    const char *prefix = " KMGTPE";
    for (; scaled >= 1023.5; prefix++)
        scaled /= 1024;
    if (*prefix == ' ')
        snprintf(figure.text, sizeof figure.text, "%" PRIu64 " B", bytes);
    else
        snprintf(figure.text, sizeof figure.text, "%.*f %ciB", scaled < 99.95, scaled, *prefix);
    return figure;
}

struct figure display_count(uint64_t count)
{
    char digits[24];
    int left = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct figure figure = {0};
    char *out = figure.text;
    for (const char *digit = digits; *digit; digit++) {
        *out++ = *digit;
        if (--left && left % 3 == 0)
            *out++ = ',';
    }
    return figure;
}

unsigned display_filled(uint64_t part, uint64_t whole, unsigned width)
{
    if (part >= whole)
        return width;
    unsigned filled = (double)part / (double)whole * width;
    return part ? MAX(1, MIN(filled, width - 1)) : 0;
}

void display_repeat(struct buffer *into, char character, size_t count)
{
    char *room = buffer_extend(into, count);
    if (room)
        memset(room, character, count);
}

void display_progress_bar(struct buffer *into, uint64_t part, uint64_t whole, unsigned cells)
{
    unsigned filled = display_filled(part, whole, cells);
    buffer_printf(into, "[");
    display_repeat(into, '#', filled);
    display_repeat(into, '-', cells - filled);
    buffer_printf(into, "] %3u%%", display_filled(part, whole, 100));
}

static size_t measure_line(const char *line, size_t columns, size_t *width)
{
    const char *at = line;
    wchar_t character;
    *width = 0;
    for (int size; *at != '\n' && (size = mbtowc(&character, at, MB_LEN_MAX)) > 0; at += size) {
        *width += MAX(wcwidth(character), 0);
        if (*width > columns)
            break;
    }
    return at - line;
}

size_t display_width(const char *line)
{
    size_t width;
    measure_line(line, SIZE_MAX, &width);
    return width;
}

size_t display_fitting(const char *line, size_t columns)
{
    size_t width;
    return measure_line(line, columns, &width);
}

struct terminal_size display_terminal_size(int descriptor)
{
    struct winsize size;
    if (ioctl(descriptor, TIOCGWINSZ, &size) < 0 || !size.ws_col || !size.ws_row)
        return (struct terminal_size){80, 24};
    return (struct terminal_size){size.ws_col, size.ws_row};
}
