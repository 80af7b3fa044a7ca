/* What a shuffle's extension says of how its blocks can be joined. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/input/source.h"

enum format { FORMAT_BYTES, FORMAT_LINES, FORMAT_COMPRESSED, FORMAT_UNJOINABLE };

enum format format_of(const char *extension);
/* Whether the blocks hold lines of text, compressed or not. */
bool format_is_text(const char *extension);

struct line_end {
    const char *bytes;
    size_t size;
};

/* Gives a newline, compressed as the blocks are. It has no bytes unless they hold text. */
struct line_end format_line_end(const char *extension);
/* Unpacks compressed text, to find whether it ends its last line. Gives -EINVAL if it is cut,
 * damaged or compressed otherwise than `extension` says, or if it unpacks to more than `size_max`.
 */
int format_unpack_text(const char *extension, struct source *packed, uint64_t size_max,
                       bool *ends_line);
/* Checks that a header, which is not empty, can stand before such blocks. */
int format_check_header(const char *extension, const struct buffer *header, bool *ends_line);
