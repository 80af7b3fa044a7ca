/* Shells ignore an error from close, so a line of .config with no newline yet is refused by its
 * write as soon as no ending could make it right. */
#pragma once

#include "fs/engine/core/object.h"
#include "fs/engine/settings/lines.h"

/* Gives 0 if the line that `open` has not ended could still be accepted, and else what it would
 * give if it ended here. It changes nothing. */
int unended_line_check(struct object *object, const struct lines *open);
