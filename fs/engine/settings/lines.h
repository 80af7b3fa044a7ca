/* Cuts a control file into lines, however it was saved: with a BOM, any kind of line end, blank
 * lines, comments and extra spaces. */
#pragma once

#include "fs/base/buffer.h"

/* A visitor gets each line that says something, trimmed, and may change it. If it fails, the file
 * and the line's number are added to its error. */
typedef int line_visitor(void *context, char *line);

/* Set the first three fields, and zero the rest. */
struct lines {
    const char *file;
    line_visitor *visit;
    void *context;
    struct buffer partial; /* This is the line that has not ended yet. */
    size_t number;         /* This many lines have ended. */
    bool after_cr;
};

#define AUTO_LINES __attribute__((cleanup(lines_free))) struct lines

int lines_feed(struct lines *lines, const char *bytes, size_t size);
/* Ends a last line that has no newline. */
int lines_finish(struct lines *lines);
/* Shows `visit` the line that has not ended yet, if any, and leaves that line open. */
int lines_peek_unended(const struct lines *open, line_visitor *visit, void *context);
void lines_free(struct lines *lines);

char *lines_trim(char *text);
/* Cuts off a # that follows a space, and what is after it. */
char *lines_drop_comment(char *text);
