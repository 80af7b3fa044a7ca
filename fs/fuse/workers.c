/* The worker threads. Requests block (on a sync, or for a close that is on its way), so there is
 * always one more thread reading; but the kernel wakes readers in turn, and a few stay warm where
 * many would not, so the rest are parked. */
#include <linux/fuse.h>
#include <signal.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/logger.h"
#include "fs/base/metrics.h"
#include "fs/fuse/session.h"

enum { THREADS_MAX = 96, STACK_SIZE = 1 << 20, INTERRUPT = SIGUSR1 };

struct workers {
    struct session *session;
    int readers_max;
    _Atomic bool stopping;
    _Atomic int readers;  /* threads that are reading the device, or have been told to */
    pthread_mutex_t lock; /* protects the rest */
    pthread_cond_t unparked;
    int parked, calls, count;
    pthread_t threads[THREADS_MAX];
};

static _Thread_local struct buffer reply_buffer;

char *worker_buffer(size_t size)
{
    buffer_truncate(&reply_buffer, 0);
    return buffer_extend(&reply_buffer, size);
}

static void name_operations(void)
{
    static const char *const names[OPERATION_LIMIT] = {[0] = "other",
                                                       [FUSE_LOOKUP] = "lookup",
                                                       [FUSE_FORGET] = "forget",
                                                       [FUSE_GETATTR] = "getattr",
                                                       [FUSE_SETATTR] = "setattr",
                                                       [FUSE_MKDIR] = "mkdir",
                                                       [FUSE_UNLINK] = "unlink",
                                                       [FUSE_RMDIR] = "rmdir",
                                                       [FUSE_RENAME] = "rename",
                                                       [FUSE_OPEN] = "open",
                                                       [FUSE_READ] = "read",
                                                       [FUSE_WRITE] = "write",
                                                       [FUSE_RELEASE] = "release",
                                                       [FUSE_FSYNC] = "fsync",
                                                       [FUSE_FLUSH] = "flush",
                                                       [FUSE_OPENDIR] = "opendir",
                                                       [FUSE_READDIR] = "readdir",
                                                       [FUSE_RELEASEDIR] = "releasedir",
                                                       [FUSE_CREATE] = "create",
                                                       [FUSE_BATCH_FORGET] = "batch_forget",
                                                       [FUSE_READDIRPLUS] = "readdirplus",
                                                       [FUSE_RENAME2] = "rename2"};
    for (int i = 0; i < OPERATION_LIMIT; i++)
        metrics.operations[i].name = names[i];
}

static void answer(struct session *session, const struct fuse_buf *request)
{
    uint32_t operation = ((const struct fuse_in_header *)request->mem)->opcode;
    if (operation >= OPERATION_LIMIT || !metrics.operations[operation].name)
        operation = 0;
    int64_t start = clock_now();
    error_clear();
    fuse_session_process_buf(session->fuse, request);
    metrics_observe(&metrics.operations[operation].time, clock_now() - start);
}

static void *work(void *context);

static bool add_reader(struct workers *workers)
{
    HOLD(&workers->lock);
    if (workers->stopping || (!workers->parked && workers->count == THREADS_MAX))
        return false;
    workers->readers++;
    if (workers->parked) {
        workers->parked--;
        workers->calls++;
        pthread_cond_signal(&workers->unparked);
        return true;
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = !pthread_create(&workers->threads[workers->count], &attributes, work, workers);
    pthread_attr_destroy(&attributes);
    workers->count += started;
    workers->readers -= !started;
    return started;
}

static void park(struct workers *workers, struct fuse_buf *request)
{
    HOLD(&workers->lock);
    /* Only the few that will be called next keep their megabytes. */
    if (workers->parked >= 2 * workers->readers_max) {
        free(request->mem);
        request->mem = NULL;
        buffer_free(&reply_buffer);
    }
    workers->parked++;
    while (!workers->calls && !workers->stopping)
        pthread_cond_wait(&workers->unparked, &workers->lock);
    workers->calls -= workers->calls > 0;
}

static void *work(void *context)
{
    struct workers *workers = context;
    struct session *session = workers->session;
    struct fuse_buf request = {0};
    while (!workers->stopping) {
        int size = fuse_session_receive_buf(session->fuse, &request);
        if (size == -EINTR || size == -EAGAIN || size == -ENOMEM)
            continue;
        if (size <= 0) {
            session->is_disconnected = true;
            sem_post(&session->started);
            kill(getpid(), SIGTERM);
            break;
        }
        if (--workers->readers == 0)
            add_reader(workers);
        answer(session, &request);
        if (workers->readers >= workers->readers_max)
            park(workers, &request);
        else
            workers->readers++;
    }
    free(request.mem);
    buffer_free(&reply_buffer);
    return NULL;
}

static void ignore(int signal)
{
    (void)signal;
}

struct workers *workers_start(struct session *session)
{
    struct workers *workers = malloc(sizeof *workers);
    if (!workers)
        return NULL;
    *workers = (struct workers){.session = session,
                                .readers_max = MIN(sysconf(_SC_NPROCESSORS_ONLN), 16) + 2,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .unparked = PTHREAD_COND_INITIALIZER};
    name_operations();
    sigaction(INTERRUPT, &(struct sigaction){.sa_handler = ignore}, NULL);
    if (add_reader(workers))
        return workers;
    free(workers);
    return NULL;
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->unparked);
    pthread_mutex_unlock(&workers->lock);
    /* The signal ends a read of the device. It is repeated, since it may come just before one. */
    for (int i = 0; i < workers->count; i++)
        pthread_kill(workers->threads[i], INTERRUPT);
    for (int i = 0; i < workers->count; i++) {
        while (pthread_tryjoin_np(workers->threads[i], NULL) == EBUSY) {
            pthread_kill(workers->threads[i], INTERRUPT);
            usleep(200);
        }
    }
    free(workers);
}
