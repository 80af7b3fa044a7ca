/* Cuts a control file into lines, however it was saved: with a BOM, any kind of line end, blank
 * lines, comments and extra spaces. */
#pragma once

#include "fs/base/buffer.h"

/* Set the first three fields, and zero the rest. `visit` gets each line that says something,
 * trimmed, and may change it. If it fails, the file and line are added to its sentence. */
struct lines {
    const char *file;
    int (*visit)(void *context, char *line);
    void *context;
    struct buffer partial;
    size_t number; /* of the lines ended */
    bool after_cr;
};

#define AUTO_LINES __attribute__((cleanup(lines_free))) struct lines

int lines_feed(struct lines *lines, const char *bytes, size_t size);
/* Ends a last line that has no newline. */
int lines_finish(struct lines *lines);
void lines_free(struct lines *lines);

char *lines_trim(char *text);
/* Cuts off a # that follows a space, and what is after it. */
char *lines_drop_comment(char *text);
