#include "fs/shuffle/waiter.h"

#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"

/* Protected by the catalog's lock. */
struct waiter {
    struct folder *shuffle; /* held */
    size_t announced;       /* how many of the shuffle's announcements it has passed */
    char line[24];
    size_t line_size, line_read;
    bool is_done, lost_map;
    TAILQ_ENTRY(waiter) in_shuffle;
};

void waiters_wake(struct catalog *catalog)
{
    if (catalog->on_progress)
        catalog->on_progress(catalog->progress_context);
}

static void add_announcement(struct folder *shuffle, struct slot *slot)
{
    buffer_append(&shuffle->announcements, &slot, sizeof(struct slot *));
    slot->map->announcement = BUFFER_COUNT(&shuffle->announcements, struct slot *);
}

void waiters_announce(struct folder *shuffle, struct slot *slot)
{
    if (TAILQ_EMPTY(&shuffle->waiters))
        return;
    add_announcement(shuffle, slot);
    waiters_wake(shuffle->object.catalog);
}

void waiters_retract(struct folder *shuffle, const struct map *map)
{
    struct waiter *waiter;
    TAILQ_FOREACH(waiter, &shuffle->waiters, in_shuffle)
        waiter->lost_map |= map->announcement <= waiter->announced;
    if (!TAILQ_EMPTY(&shuffle->waiters))
        waiters_wake(shuffle->object.catalog);
}

int waiter_open(struct folder *shuffle, struct waiter **opened)
{
    struct waiter *waiter = *opened = calloc(1, sizeof *waiter);
    if (!waiter)
        return out_of_memory();
    waiter->shuffle = object_hold(shuffle);
    HOLD(&shuffle->object.catalog->lock);
    struct slot *slot;
    if (TAILQ_EMPTY(&shuffle->waiters))
        RB_FOREACH(slot, slots, &shuffle->slots)
            if (slot->map)
                add_announcement(shuffle, slot);
    TAILQ_INSERT_TAIL(&shuffle->waiters, waiter, in_shuffle);
    return 0;
}

static int next_line(struct waiter *waiter)
{
    struct folder *shuffle = waiter->shuffle;
    if (!object_alive(shuffle))
        return refuse(ENODATA, "the shuffle was removed before it was complete; start it again");
    if (waiter->lost_map)
        return refuse(ENODATA, "a map that .wait announced was removed; read .wait again");
    if (shuffle->announcements.failed)
        return out_of_memory();
    const char *text = NULL;
    while (!text && waiter->announced < BUFFER_COUNT(&shuffle->announcements, struct slot *)) {
        struct map *map =
            BUFFER_ITEMS(&shuffle->announcements, struct slot *)[waiter->announced++]->map;
        if (map && map->announcement == waiter->announced)
            text = map->object.name;
    }
    if (!text && !folder_is_complete(shuffle))
        return -EAGAIN;
    waiter->is_done = !text;
    waiter->line_size = snprintf(waiter->line, sizeof waiter->line, "%s\n", text ?: "complete");
    waiter->line_read = 0;
    return 0;
}

ssize_t waiter_read(struct waiter *waiter, size_t size, char *into)
{
    HOLD(&waiter->shuffle->object.catalog->lock);
    size_t done = 0;
    while (done < size) {
        if (waiter->line_read == waiter->line_size) {
            int error = waiter->is_done ? 0 : next_line(waiter);
            if (error || waiter->line_read == waiter->line_size)
                return done ? (ssize_t)done : error;
        }
        size_t step = MIN(size - done, waiter->line_size - waiter->line_read);
        memcpy(into + done, waiter->line + waiter->line_read, step);
        waiter->line_read += step;
        done += step;
    }
    return done;
}

void waiter_close(struct waiter *waiter)
{
    struct folder *shuffle = waiter->shuffle;
    {
        HOLD(&shuffle->object.catalog->lock);
        TAILQ_REMOVE(&shuffle->waiters, waiter, in_shuffle);
        if (TAILQ_EMPTY(&shuffle->waiters))
            buffer_free(&shuffle->announcements);
    }
    object_drop(shuffle);
    free(waiter);
}
