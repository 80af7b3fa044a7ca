/* The only parser of a mount's .errors, whose lines are `TIME PATH: ERRNO: cause; remedy`. */
#pragma once

#include "fs/base/buffer.h"

struct refusal {
    const char *below; /* This is the rest of PATH after the name that was asked for, or "". */
    const char *error_name;
    const char *cause;
};

/* Reads .errors of the mount whose path is the first `mount_size` bytes of `path`. If that fails
 * there are no lines, and the caller still has its errno to report. */
void refusals_read(const char *path, size_t mount_size, struct buffer *lines);

/* Finds the next refusal of FOLDER/NAME, or of anything below it. `folder` starts at the top of the
 * mount. It cuts up the text at *lines, which `refusal` then points into, and moves past it. */
bool refusals_next(char **lines, const char *folder, const char *name, struct refusal *refusal);
