#include "fs/shuffle/janitor.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/shuffle/attempt.h"
#include "fs/shuffle/roster.h"

static void set_due(struct catalog *catalog, _Atomic int64_t *due, int64_t when)
{
    if (when >= *due)
        return;
    HOLD(&catalog->janitor.lock);
    *due = MIN(*due, when);
    pthread_cond_signal(&catalog->janitor.woken);
}

void janitor_wake(struct catalog *catalog)
{
    set_due(catalog, &catalog->janitor.due, 0);
}

void janitor_set_timer(struct catalog *catalog, int64_t when)
{
    set_due(catalog, &catalog->janitor.timers_due, when);
}

/* Returns it held, or NULL. */
static struct attempt *next_to_shed(struct catalog *catalog)
{
    HOLD(&catalog->lock);
    struct attempt *attempt = TAILQ_FIRST(&catalog->attempts_to_shed);
    if (attempt) {
        TAILQ_REMOVE(&catalog->attempts_to_shed, attempt, to_shed);
        attempt->is_queued = false;
    }
    return attempt;
}

/* One that cannot be shed yet goes back in the queue. */
static int shed_attempts(struct catalog *catalog)
{
    struct attempt_list put_off = TAILQ_HEAD_INITIALIZER(put_off);
    int result = 0;
    for (struct attempt *attempt; (attempt = next_to_shed(catalog));) {
        pthread_mutex_lock(&attempt->lock);
        int error = attempt_shed(attempt);
        pthread_mutex_unlock(&attempt->lock);
        result = result ?: error;
        HOLD(&catalog->lock);
        if (!error || attempt->is_queued) {
            object_drop(attempt);
            continue;
        }
        attempt->is_queued = true;
        TAILQ_INSERT_TAIL(&put_off, attempt, to_shed);
    }
    HOLD(&catalog->lock);
    TAILQ_CONCAT(&catalog->attempts_to_shed, &put_off, to_shed);
    return result;
}

/* Nothing else changes a folder that is gone, and its slots stay, so the locks can be let go
 * between one map and the next. */
static void clear_contents(struct folder *folder, bool discard)
{
    struct catalog *catalog = folder->object.catalog;
    struct slot *slot;
    RB_FOREACH(slot, slots, &folder->slots) {
        HOLD(&catalog->change);
        HOLD(&catalog->lock);
        if (slot->map)
            map_unlink(slot->map, slot, discard);
    }
    HOLD(&catalog->change);
    while (!RB_EMPTY(&folder->attempts))
        attempt_detach((struct attempt *)RB_ROOT(&folder->attempts));
    HOLD(&catalog->lock);
    roster_forget(folder);
    struct object_names *lists[] = {&folder->children, &folder->executors};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        while (!RB_EMPTY(lists[i])) {
            struct object *child = RB_ROOT(lists[i]);
            RB_REMOVE(object_names, lists[i], child);
            TAILQ_INSERT_HEAD(&catalog->folders_to_clear, (struct folder *)child, to_clear);
        }
    }
    if (folder->blocks)
        TAILQ_INSERT_HEAD(&catalog->folders_to_clear, folder->blocks, to_clear);
    folder->blocks = NULL;
}

static bool clear_one_folder(struct catalog *catalog, bool discard)
{
    AUTO_DROP struct folder *folder = NULL;
    {
        HOLD(&catalog->lock);
        if (!(folder = TAILQ_FIRST(&catalog->folders_to_clear)))
            return false;
        TAILQ_REMOVE(&catalog->folders_to_clear, folder, to_clear);
    }
    clear_contents(folder, discard);
    return true;
}

/* A file is deleted only once the change that gave it up is durable. */
static int sync_removals(void *catalog)
{
    return meta_sync(((struct catalog *)catalog)->meta);
}

/* Data files go before rows, since on a full disk deleting rows needs the room. */
static int reclaim(struct catalog *catalog)
{
    for (int more = 1; more;) {
        while (clear_one_folder(catalog, true))
            catalog->janitor.has_rows_to_purge = true;
        int shedding = shed_attempts(catalog);
        int error = volume_empty_trash(catalog->volume, sync_removals) ?: shedding;
        more = catalog->janitor.has_rows_to_purge ? meta_purge_some(catalog->meta) : 0;
        if (error || more < 0)
            return error ?: more;
    }
    catalog->janitor.has_rows_to_purge = false;
    return 0;
}

/* Returns false when it is time to stop. */
static bool await_work(struct catalog *catalog, bool *timers_are_due)
{
    HOLD(&catalog->janitor.lock);
    for (;;) {
        int64_t now = clock_now(), due = MIN(catalog->janitor.due, catalog->janitor.timers_due);
        if (catalog->janitor.stopping)
            return false;
        if (due <= now) {
            *timers_are_due = catalog->janitor.timers_due <= now;
            if (*timers_are_due)
                catalog->janitor.timers_due = NEVER;
            catalog->janitor.due = NEVER;
            return true;
        }
        struct timespec deadline = clock_deadline(due - now - (due == NEVER ? due / 2 : 0));
        pthread_cond_clockwait(&catalog->janitor.woken, &catalog->janitor.lock, CLOCK_MONOTONIC,
                               &deadline);
    }
}

static void *work(void *context)
{
    struct catalog *catalog = context;
    int last_error = 0;
    for (bool timers_are_due; await_work(catalog, &timers_are_due);) {
        if (timers_are_due)
            janitor_set_timer(catalog, janitor_run_timers(catalog, false));
        int error = reclaim(catalog);
        if (error && error != last_error)
            catalog_note_refusal(catalog, geteuid(), "/", error);
        if (error)
            set_due(catalog, &catalog->janitor.due, clock_now() + RETRY_DELAY);
        last_error = error;
    }
    reclaim(catalog);
    janitor_run_timers(catalog, true);
    meta_sync(catalog->meta);
    return NULL;
}

static void wake_for_trash(void *catalog)
{
    janitor_wake(catalog);
}

int janitor_start(struct catalog *catalog)
{
    volume_watch_trash(catalog->volume, wake_for_trash, catalog);
    catalog->janitor.has_rows_to_purge = true;
    int error = pthread_create(&catalog->janitor.thread, NULL, work, catalog);
    catalog->janitor.running = !error;
    return error ? refuse(error, "cannot start a thread: %s", strerror(error)) : 0;
}

void janitor_stop(struct catalog *catalog)
{
    if (!catalog->janitor.running)
        return;
    pthread_mutex_lock(&catalog->janitor.lock);
    catalog->janitor.stopping = true;
    pthread_cond_signal(&catalog->janitor.woken);
    pthread_mutex_unlock(&catalog->janitor.lock);
    pthread_join(catalog->janitor.thread, NULL);
}

void janitor_unload(struct catalog *catalog)
{
    if (catalog->root)
        TAILQ_INSERT_TAIL(&catalog->folders_to_clear, catalog->root, to_clear);
    while (clear_one_folder(catalog, false))
        ;
    for (struct attempt *attempt; (attempt = next_to_shed(catalog)); object_drop(attempt))
        attempt_drop_files(attempt);
}
