/* Syncing the outputs that were committed with durability=process, and saying so in their rows. */
#pragma once

#include "fs/engine/core/store.h"

/* Syncs those that were committed by `until`. Gives the time at which it should run again. */
int64_t late_sync_run(struct store *store, int64_t until);
