#include "fs/engine/store/janitor.h"

#include <stdatomic.h>
#include <string.h>

#include "fs/engine/core/refusals.h"
#include "fs/engine/core/schedule.h"
#include "fs/engine/store/expiry.h"
#include "fs/engine/store/late_sync.h"
#include "fs/engine/store/reclaim.h"

struct janitor {
    struct store *store;
    pthread_t thread;
    bool has_rows_to_purge;
};

/* A data file is deleted only once the change that gave it up is durable. */
static int sync_removals(void *store)
{
    return domain_sync(&((struct store *)store)->domain);
}

static void wake_for_trash(void *store)
{
    schedule_sweep(store, 0);
}

/* Data files go before rows, since on a full disk deleting rows needs the room. */
static int sweep(struct janitor *janitor)
{
    struct store *store = janitor->store;
    for (;;) {
        int reclaiming = reclaim_queued(store, &janitor->has_rows_to_purge);
        int emptying = volume_empty_trash(store->volume, sync_removals);
        int more = janitor->has_rows_to_purge ? meta_purge_some(store->domain.meta) : 0;
        if (emptying || reclaiming)
            return emptying ? emptying : reclaiming;
        if (more <= 0) {
            janitor->has_rows_to_purge = more < 0;
            return more;
        }
    }
}

static void run_timers(struct store *store)
{
    int64_t now = clock_now();
    schedule_timers(store, expiry_run(store, now));
    schedule_timers(store, late_sync_run(store, now - SYNC_DELAY));
}

/* Gives false when it is time to stop. */
static bool await_work(struct schedule *schedule, bool *timers_are_due)
{
    HOLD(&schedule->lock);
    while (!schedule->is_stopping) {
        int64_t now = clock_now(), due = MIN(schedule->reclaim_due, schedule->timers_due);
        if (due <= now) {
            *timers_are_due = schedule->timers_due <= now;
            if (*timers_are_due)
                schedule->timers_due = NEVER;
            schedule->reclaim_due = NEVER;
            return true;
        }
        struct timespec deadline = clock_deadline(MIN(due - now, NEVER / 2));
        pthread_cond_clockwait(&schedule->changed, &schedule->lock, CLOCK_MONOTONIC, &deadline);
    }
    return false;
}

static void *run_janitor(void *context)
{
    struct janitor *janitor = context;
    struct store *store = janitor->store;
    int last_error = 0;
    for (bool timers_are_due; await_work(&store->schedule, &timers_are_due);) {
        if (timers_are_due)
            run_timers(store);
        int error = sweep(janitor);
        if (!error && atomic_exchange(&store->schedule.wants_sync, false))
            error = domain_sync(&store->domain);
        if (error && error != last_error)
            refusals_note_failure(store, error);
        if (error)
            schedule_sweep(store, clock_now() + RETRY_DELAY);
        last_error = error;
    }
    sweep(janitor);
    expiry_save_last_uses(store);
    late_sync_run(store, NEVER);
    domain_sync(&store->domain);
    return NULL;
}

int janitor_start(struct store *store)
{
    struct janitor *janitor = malloc(sizeof *janitor);
    if (!janitor)
        return out_of_memory();
    *janitor = (struct janitor){.store = store, .has_rows_to_purge = true};
    volume_watch_trash(store->volume, wake_for_trash, store);
    int error = pthread_create(&janitor->thread, NULL, run_janitor, janitor);
    if (error) {
        free(janitor);
        return refuse(error, "cannot start a thread: %s", strerror(error));
    }
    store->janitor = janitor;
    return 0;
}

void janitor_stop(struct store *store)
{
    if (!store->janitor)
        return;
    {
        HOLD(&store->schedule.lock);
        store->schedule.is_stopping = true;
        pthread_cond_signal(&store->schedule.changed);
    }
    pthread_join(store->janitor->thread, NULL);
    free(store->janitor);
}
