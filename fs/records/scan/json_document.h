/* Finds the records of JSON that is not one to a line: the items of outermost arrays, and outermost
 * objects. It only finds their bounds, and leaves it to scan_jsonl() to check what is inside. */
#pragma once

#include "fs/base/buffer.h"

enum json_place { JSON_OUTSIDE, JSON_AFTER_BRACKET, JSON_AFTER_ITEM, JSON_AFTER_COMMA };

/* Moves *at to the start of the next record, or to `end`, or to the byte that it refuses. */
int json_document_seek(enum json_place *place, const char **at, const char *end);
/* Replaces `line` with the record at `start`, on one line with a scanner's window after it, and
 * sets *record_end. Returns as a scanner does. */
int json_document_take(enum json_place *place, const char *start, const char *end,
                       struct buffer *line, const char **record_end);
