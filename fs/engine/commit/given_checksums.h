/* .checksums, by which a writer has its blocks checked at the commit. */
#pragma once

#include "fs/engine/commit/layout.h"

/* Checks each line against the bytes, and adds it to the layout's checksums. */
int given_checksums_check(struct layout *layout);
