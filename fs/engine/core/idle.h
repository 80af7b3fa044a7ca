/* Idle time, after which `ttl` releases an application and `attempt_ttl` ends a draft. */
#pragma once

#include "fs/engine/core/object.h"

struct idle_time {
    _Atomic int users; /* It is not idle while it has any, such as open files. */
    _Atomic int64_t used_at;
    /* An application's last use is saved ahead of time, as a lease, so that few uses need saving
     * and a crash expires nothing early. A draft's is not saved, so its lease never ends. */
    _Atomic int64_t leased_until;
};

/* Notes a use, such as a write, of the object's draft and application. */
void idle_note_use(any_object object);
/* When it will have been idle for `ttl`, which may be UNSET. */
int64_t idle_deadline(const struct idle_time *idle, int64_t ttl, int64_t now);
/* The end of a lease that starts now. */
int64_t idle_new_lease(int64_t ttl);
