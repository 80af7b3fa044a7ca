#include "fs/engine/core/idle.h"

#include "fs/engine/core/schedule.h"

#define SHORTEST_LEASE (NANOSECONDS / 10)
#define LONGEST_LEASE (3600 * NANOSECONDS)

static void note_use(struct object *object, int new_users)
{
    int64_t now = clock_now();
    for (; object; object = object->parent) {
        struct idle_time *idle = object->idle_time;
        if (!idle)
            continue;
        idle->used_at = now;
        idle->users += new_users;
        if (now > idle->leased_until)
            schedule_timers(object->store, 0);
        else if (new_users > 0)
            schedule_timers(object->store, idle->leased_until);
    }
}

void idle_note_use(any_object object)
{
    note_use(object.object, 0);
}

void object_begin_use(any_object object)
{
    note_use(object.object, 1);
}

void object_end_use(any_object object)
{
    note_use(object.object, -1);
}

int64_t idle_deadline(const struct idle_time *idle, int64_t ttl, int64_t now)
{
    if (ttl == UNSET)
        return NEVER;
    return (idle->users ? now : idle->used_at) + ttl;
}

int64_t idle_new_lease(int64_t ttl)
{
    if (ttl == UNSET)
        return clock_now() + LONGEST_LEASE;
    return clock_now() + MIN(MAX(ttl / 16, SHORTEST_LEASE), LONGEST_LEASE);
}
