/* The janitor's timed duties. */
#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/logger.h"
#include "fs/shuffle/attempt.h"
#include "fs/shuffle/janitor.h"
#include "fs/shuffle/map.h"

enum { SYNCFS_THRESHOLD = 256 }; /* more files than this are synced with their whole disk */

static int64_t idle_deadline(int64_t used_at, int open_files, int64_t ttl, int64_t now)
{
    return ttl == UNSET ? NEVER : (open_files ? now : used_at) + ttl;
}

static int64_t expire_attempts(struct catalog *catalog, int64_t now)
{
    AUTO_BUFFER idle = {0};
    int64_t next = NEVER;
    HOLD(&catalog->change);
    {
        HOLD(&catalog->lock);
        struct attempt *attempt;
        TAILQ_FOREACH(attempt, &catalog->open_attempts, in_open) {
            int64_t due = idle_deadline(attempt->used_at, attempt->open_files,
                                        attempt->settings.attempt_ttl, now);
            if (due > now)
                next = MIN(next, due);
            else
                buffer_append(&idle, &attempt, sizeof(struct attempt *));
        }
    }
    BUFFER_FOREACH(struct attempt *, attempt, &idle) {
        error_set("it was idle for longer than attempt_ttl");
        catalog_note_failure(&(*attempt)->object, -ECANCELED);
        if ((*attempt)->slot)
            attempt_fail(*attempt, -ECANCELED);
        else
            attempt_detach(*attempt);
    }
    return idle.failed ? now + RETRY_DELAY : next;
}

/* What is saved is a time no earlier than the last use, so that a crash expires nothing early. */
static int save_last_use(struct folder *app, int64_t until, bool *needs_sync)
{
    struct folder_row row = folder_row_of(app);
    row.used_until = until;
    int error = folder_save(app, &row);
    if (!error)
        app->used_until = until;
    *needs_sync |= app->settings.ttl != UNSET;
    return error;
}

static int64_t tend_app(struct folder *app, int64_t now, bool closing, bool *needs_sync)
{
    int open_files = app->open_files;
    int64_t used_at = open_files ? now : app->used_at;
    int64_t due = idle_deadline(used_at, 0, app->settings.ttl, now);
    int error = 0;
    if (closing) {
        if (used_at != app->used_until)
            error = save_last_use(app, used_at, needs_sync);
    } else if (due <= now) {
        logger_write(LOG_INFO, "releasing /%s: it was idle for longer than its ttl",
                     app->object.name);
        return folder_release_changing(app) ? now + RETRY_DELAY : NEVER;
    } else if (used_at > app->used_until) {
        error = save_last_use(app, now + folder_lease(&app->settings), needs_sync);
    }
    if (error)
        return now + RETRY_DELAY;
    return open_files ? MIN(due, app->used_until + 1) : due;
}

static int64_t tend_apps(struct catalog *catalog, int64_t now, bool closing)
{
    int64_t next = NEVER;
    bool needs_sync = false;
    {
        HOLD(&catalog->change);
        struct object *app, *following;
        RB_FOREACH_SAFE(app, object_names, &catalog->root->children, following) {
            int64_t due = tend_app((struct folder *)app, now, closing, &needs_sync);
            next = MIN(next, due);
        }
    }
    if (needs_sync)
        meta_sync(catalog->meta);
    return next;
}

/* Takes the maps that are due, held and in use, and returns when the rest are. */
static int64_t take_unsynced(struct catalog *catalog, int64_t until, struct buffer *maps)
{
    HOLD(&catalog->lock);
    struct map *map;
    while ((map = TAILQ_FIRST(&catalog->unsynced_maps)) && map->committed_at <= until &&
           !buffer_append(maps, &map, sizeof(struct map *))) {
        map_use(object_hold(map));
        map_note_synced(map);
    }
    /* A little later than need be, so that one round takes many. */
    return map ? MAX(map->committed_at, until) + SYNC_DELAY + 5 * NANOSECONDS : NEVER;
}

static void save_synced(struct catalog *catalog, const struct buffer *maps)
{
    HOLD(&catalog->change);
    meta_begin(catalog->meta);
    BUFFER_FOREACH(struct map *, map, maps) {
        if (!(*map)->is_on_disk || !object_alive(*map))
            continue;
        struct map_row row = map_row_of(*map);
        meta_put_map(catalog->meta, &row);
    }
    meta_end(catalog->meta);
}

/* A map whose sync fails keeps its mark, and so is checked at the next mount. */
static int64_t sync_maps(struct catalog *catalog, int64_t until)
{
    AUTO_BUFFER maps = {0};
    int64_t next = take_unsynced(catalog, until, &maps);
    if (!maps.size)
        return next;
    bool all_at_once = BUFFER_COUNT(&maps, struct map *) > SYNCFS_THRESHOLD &&
                       volume_sync_all(catalog->volume) == 0;
    BUFFER_FOREACH(struct map *, map, &maps) {
        int error = all_at_once ? 0 : datafile_sync((*map)->log);
        if (error)
            catalog_note_failure(&(*map)->object, error);
        (*map)->is_on_disk = !error;
    }
    save_synced(catalog, &maps);
    BUFFER_FOREACH(struct map *, map, &maps) {
        map_unuse(*map);
        object_drop(*map);
    }
    meta_sync(catalog->meta);
    return next;
}

int64_t janitor_run_timers(struct catalog *catalog, bool closing)
{
    int64_t now = clock_now();
    int64_t attempts = closing ? NEVER : expire_attempts(catalog, now);
    int64_t apps = tend_apps(catalog, now, closing);
    int64_t maps = sync_maps(catalog, closing ? now : now - SYNC_DELAY);
    return MIN(attempts, MIN(apps, maps));
}
