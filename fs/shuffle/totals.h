/* The bytes in each partition of a shuffle, over all its maps. They are added up when first asked
 * for, and afterwards only for new maps, until something is removed. */
#pragma once

#include "fs/shuffle/folder.h"

/* Appends a struct block_row for each partition that has a block, in order. */
int totals_list(struct folder *shuffle, struct buffer *into);
void totals_clear(struct folder *shuffle);
