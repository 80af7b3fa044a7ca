/* The text of the files that describe a mount. Each function appends it to `into`. */
#pragma once

#include "fs/engine/engine.h"

int report_status(struct store *store, struct object *object, struct buffer *into);
int report_descriptor(struct shuffle *shuffle, uint64_t map, struct buffer *into);
int report_metrics(struct store *store, struct buffer *into);
int report_help(struct buffer *into);
