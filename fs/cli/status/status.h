/* `shufflefs status` builds one JSON document, and prints either it or a table made from it. */
#pragma once

#include <stdint.h>

#include "fs/base/buffer.h"
#include "fs/client/target.h"

/* Adds the histogram and the skewed partitions to a shuffle's .status. With `folder` >= 0, each
 * skewed partition also gets the map ranges that would split it. */
int status_add_skew(json_t *shuffle, int folder);

void status_print_shuffle(struct buffer *out, const json_t *shuffle);
/* Prints the status of a mount or an application. */
void status_print_overview(struct buffer *out, const json_t *overview);

/* Returns a number member, or 0 if it is null or absent. */
static inline uint64_t status_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
