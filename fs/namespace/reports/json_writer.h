/* Writes indented JSON a member at a time. A report can have millions of members, and as a tree of
 * jansson's values they would take twenty times the memory. Running out of memory is sticky. */
#pragma once

#include "fs/base/buffer.h"

/* Set `into`, and zero the rest. */
struct json_writer {
    struct buffer *into;
    int depth;
    bool is_empty; /* The innermost object or array has no member yet. */
};

/* Each value follows a key, or json_item in an array, or nothing at the top. */
void json_key(struct json_writer *json, const char *key);
void json_number_key(struct json_writer *json, uint64_t key);
void json_item(struct json_writer *json);

/* `bracket` is { or [ for the first, and } or ] for the second. */
void json_open(struct json_writer *json, char bracket);
void json_close(struct json_writer *json, char bracket);
/* Writes null for NULL, and bytes that are not UTF-8 as \xNN. */
void json_text(struct json_writer *json, const char *text);
/* Writes null for a negative number. */
void json_count(struct json_writer *json, int64_t count);
void json_truth(struct json_writer *json, bool truth);
/* Closes the outermost object, and tells whether all of it was written. */
int json_finish(struct json_writer *json);
