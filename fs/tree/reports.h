/* The text of the files that describe a mount. Each appends it to `into`. */
#pragma once

#include "fs/shuffle/folder.h"

int report_status(struct object *object, struct buffer *into);
int report_descriptor(struct folder *shuffle, uint64_t map, struct buffer *into);
int report_metrics(struct catalog *catalog, struct buffer *into);
int report_help(struct buffer *into);
