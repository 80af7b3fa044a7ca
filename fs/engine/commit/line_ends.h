/* A joined view adds a line end to each block of text that lacks one, so the index records which
 * do. */
#pragma once

#include "fs/engine/commit/layout.h"

/* Fills the layout's `ends_line`. Compressed text must be unpacked for that, so it is refused here
 * if it is cut or damaged. */
int line_ends_gather(struct layout *layout);
