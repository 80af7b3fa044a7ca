/* Ending drafts after attempt_ttl, and releasing applications after ttl. */
#pragma once

#include "fs/engine/core/store.h"

/* Gives the time at which it should run again. */
int64_t expiry_run(struct store *store, int64_t now);
/* As the store closes, replaces each application's lease with the true time of its last use. */
void expiry_save_last_uses(struct store *store);
