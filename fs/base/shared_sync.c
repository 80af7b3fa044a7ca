#include "fs/base/shared_sync.h"

#include "fs/base/cleanup.h"

void shared_sync_init(struct shared_sync *shared, int (*sync)(void *context), void *context)
{
    *shared = (struct shared_sync){.sync = sync,
                                   .context = context,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .finished_one = PTHREAD_COND_INITIALIZER};
}

struct sync_ticket shared_sync_ticket(struct shared_sync *shared)
{
    HOLD(&shared->lock);
    return (struct sync_ticket){shared->started + 1, shared->failures};
}

int shared_sync_await(struct shared_sync *shared, struct sync_ticket ticket)
{
    HOLD(&shared->lock);
    while (shared->finished < ticket.round) {
        if (shared->started > shared->finished) {
            pthread_cond_wait(&shared->finished_one, &shared->lock);
            continue;
        }
        shared->started++;
        pthread_mutex_unlock(&shared->lock);
        int error = shared->sync(shared->context);
        pthread_mutex_lock(&shared->lock);
        if (error) {
            shared->failures++;
            shared->last_error = error;
        }
        shared->finished++;
        pthread_cond_broadcast(&shared->finished_one);
    }
    return shared->failures == ticket.failures ? 0 : shared->last_error;
}
