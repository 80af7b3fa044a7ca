/* A reader of .wait. It never blocks here: the catalog's on_progress says when to ask again. */
#pragma once

#include "fs/shuffle/map.h"

struct waiter;

int waiter_open(struct folder *shuffle, struct waiter **waiter);
/* Returns the next bytes, 0 at the end, or -EAGAIN if there is nothing to say yet. */
ssize_t waiter_read(struct waiter *waiter, size_t size, char *into);
void waiter_close(struct waiter *waiter);

/* The catalog's lock is held for these. */
void waiters_announce(struct folder *shuffle, struct slot *slot);
void waiters_retract(struct folder *shuffle, const struct map *map);
void waiters_wake(struct catalog *catalog);
