/* Leaving work for the janitor. These calls take only a plain mutex, so they can be made under any
 * of the engine's locks. */
#pragma once

#include "fs/base/clock.h"
#include "fs/engine/core/object.h"

/* By then the kernel has written a data file out of its own accord, so its sync is cheap. */
#define SYNC_DELAY (35 * NANOSECONDS)
#define RETRY_DELAY NANOSECONDS

/* Has the janitor free what a failed draft or a gone object still holds. */
void schedule_reclaim(any_object object);
/* Does the same for an object that could not be reclaimed, but leaves the time to the caller. */
void schedule_retry(any_object object);
/* Has the janitor look for things to free no later than `when`. */
void schedule_sweep(struct store *store, int64_t when);
/* Has the janitor sync meta.db now. */
void schedule_sync(struct store *store);
/* Has the janitor look at idle times and unsynced outputs no later than `when`. */
void schedule_timers(struct store *store, int64_t when);
/* Gives the next object to reclaim with the queue's reference, or NULL. */
struct object *schedule_take_next(struct store *store);
