/* Figures and bars for people to read. */
#pragma once

#include <stdint.h>

#include "fs/base/buffer.h"

/* A figure is returned by value, so that several can stand in one printf. */
struct figure {
    char text[32];
};

/* Gives "12 B", "1.5 KiB" or "230 MiB". */
struct figure display_size(uint64_t bytes);
/* Gives "1,234,567". */
struct figure display_count(uint64_t count);

/* Returns how many of `width` cells stand for `part` in `whole`. Some are filled if there is any,
 * and all only if it is all. */
unsigned display_filled(uint64_t part, uint64_t whole, unsigned width);
/* Appends "[####------]  40%", which is 7 columns wider than its cells. */
void display_progress_bar(struct buffer *into, uint64_t part, uint64_t whole, unsigned cells);
void display_repeat(struct buffer *into, char character, size_t count);

/* These two take printable UTF-8, up to a newline, and need a UTF-8 locale. */
size_t display_width(const char *line);
/* Returns how many of its bytes fit in `columns`. */
size_t display_fitting(const char *line, size_t columns);

struct terminal_size {
    unsigned columns, rows;
};

/* Gives 80 by 24 if the descriptor is no terminal, or does not say. */
struct terminal_size display_terminal_size(int descriptor);
