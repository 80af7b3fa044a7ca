/* The janitor is one thread that does what no request should wait for. It frees what was removed,
 * syncs what was committed without a sync, and ends what has been idle too long. It sleeps when
 * there is nothing to do. */
#pragma once

#include "fs/engine/core/store.h"

int janitor_start(struct store *store);
/* Finishes its work, so that a closed store is synced and holds nothing that was removed. */
void janitor_stop(struct store *store);
