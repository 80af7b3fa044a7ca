/* Whose a file or folder is, who may use it, and when it last changed. */
#pragma once

#include <stdint.h>

struct owner {
    int64_t uid, gid, mode, modified;
};
