/* Building an output's data file from a layout. fs/datafile/format.h has the format. */
#pragma once

#include "fs/engine/commit/layout.h"

/* Appends the index and seals the data file, which it gives with a reference even if it then fails.
 * That is the draft's own, unless so much was overwritten that a copy is worth making. It fills the
 * row's description of the file, and `sizes` with the JSON of the blocks' sizes. */
int build_datafile(struct layout *layout, struct map_row *row, struct datafile **sealed,
                   struct buffer *sizes);
