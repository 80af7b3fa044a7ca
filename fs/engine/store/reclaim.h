/* Freeing the memory and the data files of what has failed or been removed. */
#pragma once

#include "fs/engine/core/store.h"

/* Works through the schedule's queue. What cannot be reclaimed yet goes back in it. Sets
 * `met_folders` if it cleared any, whose rows are then to be purged. */
int reclaim_queued(struct store *store, bool *met_folders);
/* Frees all that a store holds in memory, and deletes nothing. No other thread may be using it. */
void reclaim_all_memory(struct store *store);
