/* The janitor: one thread that does what no request should wait for. It frees what was removed,
 * syncs what was committed without a sync, and ends what has been idle too long. It sleeps when
 * there is nothing to do. */
#pragma once

#include "fs/base/clock.h"
#include "fs/shuffle/catalog.h"

/* By then the kernel has written a map out of its own accord, so the sync is cheap. */
#define SYNC_DELAY (35 * NANOSECONDS)
#define RETRY_DELAY NANOSECONDS

int janitor_start(struct catalog *catalog);
/* Finishes its work, so that a closed store is synced and holds nothing that was removed. */
void janitor_stop(struct catalog *catalog);
/* Frees all that the catalog holds in memory. */
void janitor_unload(struct catalog *catalog);

/* These take only a leaf lock. */
void janitor_wake(struct catalog *catalog);
/* Has it look at idle times and unsynced maps no later than `when`. */
void janitor_set_timer(struct catalog *catalog, int64_t when);

/* The timed duties, in timers.c. Returns when they are next due. With `closing`, nothing expires
 * and nothing is put off. */
int64_t janitor_run_timers(struct catalog *catalog, bool closing);
