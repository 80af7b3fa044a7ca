/* .reduce, .sizes and .by-partition. Programs take a failed stat or listing for "nothing here", so
 * what cannot be read is still found, and refuses to open. */
#pragma once

#include "fs/tree/listing.h"

bool place_is_view(const struct place *place);
/* Fills the draft's kind, size and contents. */
int views_lookup(const struct place *folder, const char *name, struct generated *draft,
                 uint64_t *size);
int views_list(const struct place *folder, struct listing *listing);
