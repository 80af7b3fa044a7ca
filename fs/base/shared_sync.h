/* Lets many threads share one fsync. A thread takes a ticket after its change, and any sync that
 * starts later covers it. */
#pragma once

#include <pthread.h>
#include <stdint.h>

struct shared_sync {
    int (*sync)(void *context);
    void *context;
    pthread_mutex_t lock; /* protects the rest */
    pthread_cond_t finished_one;
    uint64_t started, finished, failures;
    int last_error;
};

struct sync_ticket {
    uint64_t round, failures;
};

void shared_sync_init(struct shared_sync *shared, int (*sync)(void *context), void *context);
struct sync_ticket shared_sync_ticket(struct shared_sync *shared);
/* Fails if any sync has failed since the ticket was taken: the kernel may have dropped this
 * thread's pages then, and a later sync that succeeds says nothing of them. */
int shared_sync_await(struct shared_sync *shared, struct sync_ticket ticket);
