/* The names of maps, attempts and partitions, and what an extension says of a block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fs/base/source.h"

/* MAP, with no leading zero. */
bool name_is_map(const char *name, uint64_t *map);
/* MAP or MAP.TAG. `tag` is NULL for the first. */
bool name_is_attempt(const char *name, uint64_t *map, const char **tag);
/* PARTITION or PARTITION.EXTENSION. `extension` is "" or starts with its dot. A number too large
 * for a partition is given as it is, or as UINT64_MAX. */
bool name_is_partition(const char *name, uint64_t *partition, const char **extension);
bool name_is_extension(const char *extension);

/* How blocks can be joined. */
enum format { FORMAT_BYTES, FORMAT_LINES, FORMAT_COMPRESSED, FORMAT_UNJOINABLE };

enum format format_of(const char *extension);
/* Whether the blocks hold lines of text, compressed or not. */
bool format_is_text(const char *extension);
/* What ends a line among blocks of this kind: a newline, compressed as they are. It has no bytes
 * unless they hold text. */
struct line_end {
    const char *bytes;
    size_t size;
};

struct line_end format_line_end(const char *extension);
/* Unpacks compressed text, to find whether it needs no line end after it. -EINVAL if it is cut,
 * damaged or compressed otherwise than `extension` says, or unpacks to more than `size_max`. */
int format_unpack_text(const char *extension, struct source *packed, uint64_t size_max,
                       bool *ends_line);
/* Whether a header that starts with these bytes can stand before blocks of this kind. */
int format_check_header(const char *extension, const void *start, size_t size);
