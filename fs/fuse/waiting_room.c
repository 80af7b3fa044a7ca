/* Reads of .wait that have no answer yet. Only the room's thread replies to them, so an answer and
 * an interrupt cannot both happen, and no line is lost to a signal. */
#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/fuse/session.h"

enum { READ_MAX = 4096 };

struct waiting {
    fuse_req_t request;
    fuse_ino_t node;
    struct handle *handle;
    size_t size;
    TAILQ_ENTRY(waiting) link;
};

TAILQ_HEAD(waiting_list, waiting);

struct waiting_room {
    struct catalog *catalog;
    pthread_t thread;
    pthread_mutex_t lock; /* protects the rest; a leaf */
    pthread_cond_t stirred;
    struct waiting_list arrivals;
    bool has_news, closing;
};

static void stir(void *context)
{
    struct waiting_room *room = context;
    HOLD(&room->lock);
    room->has_news = true;
    pthread_cond_signal(&room->stirred);
}

static void on_interrupt(fuse_req_t request, void *room)
{
    (void)request;
    stir(room);
}

static bool try_to_answer(const struct waiting *waiting, bool closing)
{
    char bytes[READ_MAX];
    error_clear();
    ssize_t size = handle_read(waiting->handle, 0, MIN(waiting->size, sizeof bytes), bytes);
    if (size == -EAGAIN && (closing || fuse_req_interrupted(waiting->request)))
        size = closing ? -ENOTCONN : -EINTR;
    if (size >= 0)
        fuse_reply_buf(waiting->request, bytes, size);
    else if (size != -EAGAIN)
        reply_error(waiting->request, waiting->node, NULL, size);
    return size != -EAGAIN;
}

static void *attend(void *context)
{
    struct waiting_room *room = context;
    struct waiting_list seated = TAILQ_HEAD_INITIALIZER(seated);
    for (bool closing = false; !closing;) {
        pthread_mutex_lock(&room->lock);
        while (!room->has_news && !room->closing && TAILQ_EMPTY(&room->arrivals))
            pthread_cond_wait(&room->stirred, &room->lock);
        closing = room->closing;
        /* With no news, only the newcomers need asking. */
        struct waiting *waiting = TAILQ_FIRST(&room->arrivals);
        TAILQ_CONCAT(&seated, &room->arrivals, link);
        if (room->has_news || closing)
            waiting = TAILQ_FIRST(&seated);
        room->has_news = false;
        pthread_mutex_unlock(&room->lock);
        for (struct waiting *next; waiting; waiting = next) {
            next = TAILQ_NEXT(waiting, link);
            if (try_to_answer(waiting, closing)) {
                TAILQ_REMOVE(&seated, waiting, link);
                free(waiting);
            }
        }
    }
    return NULL;
}

static void listen_to(struct catalog *catalog, struct waiting_room *room)
{
    HOLD(&catalog->lock);
    catalog->on_progress = room ? stir : NULL;
    catalog->progress_context = room;
}

struct waiting_room *waiting_room_open(struct catalog *catalog)
{
    struct waiting_room *room = malloc(sizeof *room);
    if (!room)
        return NULL;
    *room = (struct waiting_room){.catalog = catalog,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .stirred = PTHREAD_COND_INITIALIZER,
                                  .arrivals = TAILQ_HEAD_INITIALIZER(room->arrivals)};
    if (pthread_create(&room->thread, NULL, attend, room)) {
        free(room);
        return NULL;
    }
    listen_to(catalog, room);
    return room;
}

void waiting_room_add(struct waiting_room *room, fuse_req_t request, fuse_ino_t node,
                      struct handle *handle, size_t size)
{
    struct waiting *waiting = malloc(sizeof *waiting);
    if (!waiting) {
        reply_error(request, node, NULL, out_of_memory());
        return;
    }
    *waiting = (struct waiting){.request = request, .node = node, .handle = handle, .size = size};
    fuse_req_interrupt_func(request, on_interrupt, room);
    HOLD(&room->lock);
    TAILQ_INSERT_TAIL(&room->arrivals, waiting, link);
    pthread_cond_signal(&room->stirred);
}

void waiting_room_close(struct waiting_room *room)
{
    if (!room)
        return;
    listen_to(room->catalog, NULL);
    pthread_mutex_lock(&room->lock);
    room->closing = true;
    pthread_cond_signal(&room->stirred);
    pthread_mutex_unlock(&room->lock);
    pthread_join(room->thread, NULL);
    free(room);
}
