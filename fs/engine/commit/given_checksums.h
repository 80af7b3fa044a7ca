/* .checksums, by which a writer has its blocks checked at the commit. */
#pragma once

#include "fs/engine/commit/layout.h"

/* Checks each line against the bytes, and adds it to the layout's checksums. */
int given_checksums_check(struct layout *layout);
/* The writer summed what it wrote, and readers will sum the blocks. Where those now differ, this
 * puts the blocks' checksums in place of the given ones. */
int given_checksums_follow_edits(struct layout *layout);
