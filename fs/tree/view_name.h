/* Names in the views: P, P-Q, either with @MAPS, and with an extension before or after that. */
#pragma once

#include "fs/shuffle/view.h"

#define INCOMPLETE "INCOMPLETE"

/* Fills the request's partitions and ranges. -ENOENT, with a sentence, if it is no such name. */
int view_name_parse(const char *name, struct view_request *request,
                    char extension[EXTENSION_LENGTH_MAX + 1]);
