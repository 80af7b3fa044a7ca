/* The names in the views: P or P-Q, either with @MAPS, and with an extension before or
 * after that. */
#pragma once

#include "fs/engine/engine.h"

/* Fills the request's partitions and maps. It refuses with -ENOENT if this is no such name. */
int view_name_parse(const char *name, struct view_request *request,
                    char extension[EXTENSION_LENGTH_MAX + 1]);
