/* The names of maps, attempts and partitions, and what an extension says of a block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
/* Whether a header that starts with these bytes can stand before blocks of this kind. */
int format_check_header(const char *extension, const void *start, size_t size);
