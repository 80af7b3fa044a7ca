/* The worker threads. A few regular ones, which stay warm, do nearly all the work. Requests can
 * block (on a sync, or for a close that is on its way), so when no thread is left reading, a spare
 * one is called. */
#include <linux/fuse.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/metrics.h"
#include "fs/fuse/session.h"

enum {
    THREADS_MAX = 96,
    REGULARS_MAX = 16,
    STACK_SIZE = 1 << 20,
    INTERRUPT = SIGUSR1,
    /* The kernel walks the page tables for every page that it copies, so a regular's buffer is one
     * huge page. A request and a reply share it: only one of them is ever large. */
    BUFFER_SIZE = 2 << 20,
    REPLY_OFFSET = 16 * 1024,
    REQUEST_OFFSET = 4096 - sizeof(struct fuse_in_header) - sizeof(struct fuse_write_in),
};

struct worker {
    struct workers *all;
    pthread_t thread;
    char *buffer;
};

struct workers {
    struct session *session;
    int device, regulars;
    _Atomic bool stopping;
    _Atomic int readers;  /* threads that are reading the device, or have been told to */
    pthread_mutex_t lock; /* protects the rest */
    pthread_cond_t called;
    int parked, calls, count;
    struct worker each[THREADS_MAX];
};

static _Thread_local char *reply_buffer;

char *worker_buffer(void)
{
    return reply_buffer;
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

static void answer(struct session *session, struct fuse_in_header *request, size_t size)
{
    uint32_t operation = request->opcode;
    if (operation >= OPERATION_LIMIT || !metrics.operations[operation].name)
        operation = 0;
    int64_t start = clock_now();
    wire_answer(session, request, size);
    metrics_observe(&metrics.operations[operation].time, clock_now() - start);
}

static void *work(void *context);

/* The lock is held. */
static bool start_worker(struct workers *workers)
{
    struct worker *worker = &workers->each[workers->count];
    *worker = (struct worker){.all = workers, .buffer = aligned_alloc(BUFFER_SIZE, BUFFER_SIZE)};
    if (!worker->buffer)
        return false;
    madvise(worker->buffer, BUFFER_SIZE,
            workers->count < workers->regulars ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    workers->readers++;
    bool started = !pthread_create(&worker->thread, &attributes, work, worker);
    pthread_attr_destroy(&attributes);
    workers->count += started;
    workers->readers -= !started;
    if (!started)
        free(worker->buffer);
    return started;
}

static bool add_reader(struct workers *workers)
{
    HOLD(&workers->lock);
    if (workers->stopping)
        return false;
    if (!workers->parked)
        return workers->count < THREADS_MAX && start_worker(workers);
    workers->readers++;
    workers->parked--;
    workers->calls++;
    pthread_cond_signal(&workers->called);
    return true;
}

static void park(struct worker *worker, bool was_large)
{
    struct workers *workers = worker->all;
    if (was_large)
        madvise(worker->buffer, BUFFER_SIZE, MADV_DONTNEED);
    HOLD(&workers->lock);
    workers->parked++;
    while (!workers->calls && !workers->stopping)
        pthread_cond_wait(&workers->called, &workers->lock);
    workers->calls -= workers->calls > 0;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct workers *workers = worker->all;
    struct session *session = workers->session;
    bool is_spare = worker - workers->each >= workers->regulars, was_large = false;
    reply_buffer = worker->buffer + REPLY_OFFSET;
    while (!workers->stopping) {
        struct fuse_in_header *request = (void *)(worker->buffer + REQUEST_OFFSET);
        ssize_t size = read(workers->device, request, BUFFER_SIZE - REQUEST_OFFSET);
        /* ENOENT: the request was interrupted before we had it. */
        if (size < 0 && (errno == EINTR || errno == EAGAIN || errno == ENOENT))
            continue;
        if (size < (ssize_t)sizeof(struct fuse_in_header)) {
            session->is_disconnected = true;
            kill(getpid(), SIGTERM);
            break;
        }
        was_large |= size > REPLY_OFFSET || request->opcode == FUSE_READ;
        if (--workers->readers == 0)
            add_reader(workers);
        answer(session, request, size);
        if (is_spare && workers->readers > 1) {
            park(worker, was_large);
            was_large = false;
        } else {
            workers->readers++;
        }
    }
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
                                .device = fuse_session_fd(session->fuse),
                                .regulars = MIN(sysconf(_SC_NPROCESSORS_ONLN) + 2, REGULARS_MAX),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .called = PTHREAD_COND_INITIALIZER};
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
    pthread_cond_broadcast(&workers->called);
    pthread_mutex_unlock(&workers->lock);
    /* The signal ends a read of the device. It is repeated, since it may come just before one. */
    for (int i = 0; i < workers->count; i++)
        pthread_kill(workers->each[i].thread, INTERRUPT);
    for (int i = 0; i < workers->count; i++) {
        while (pthread_tryjoin_np(workers->each[i].thread, NULL) == EBUSY) {
            pthread_kill(workers->each[i].thread, INTERRUPT);
            usleep(200);
        }
        free(workers->each[i].buffer);
    }
    free(workers);
}
