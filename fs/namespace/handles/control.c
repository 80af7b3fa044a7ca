/* The handles of control files: generated text, a .config that is being written, .wait,
 * and verbs. */
#include <string.h>

#include "fs/namespace/handles/handles.h"

static int open_text(struct handle *handle, const struct caller *caller)
{
    (void)handle, (void)caller;
    return 0;
}

static ssize_t read_text(struct handle *handle, uint64_t offset, size_t size, char *into)
{
    const struct buffer *text = &handle->place.generated->contents.text;
    if (offset >= text->size)
        return 0;
    size = MIN(size, text->size - offset);
    memcpy(into, text->data + offset, size);
    return size;
}

const struct handle_kind text_handle = {
    .open = open_text, .operations = {.size = sizeof(struct handle), .read = read_text}};

struct open_config {
    struct handle handle;
    struct config_writer *writer;
    uid_t opener;
};

static struct open_config *config_of(struct handle *handle)
{
    return (struct open_config *)handle;
}

static int open_config(struct handle *handle, const struct caller *caller)
{
    handle->style = HANDLE_DIRECT;
    config_of(handle)->opener = caller->uid;
    return config_writer_open(handle->place.object, &config_of(handle)->writer);
}

static int write_config(struct handle *handle, uint64_t offset, const char *bytes, size_t size)
{
    (void)offset;
    return config_writer_write(config_of(handle)->writer, bytes, size);
}

static int flush_config(struct handle *handle)
{
    return config_writer_check(config_of(handle)->writer);
}

/* Nobody waits for the outcome of the last close, so only .errors can tell of it. */
static void close_config(struct handle *handle)
{
    struct open_config *config = config_of(handle);
    int error = config->writer ? config_writer_close(config->writer) : 0;
    if (error)
        namespace_note_refusal(handle->place.space, &(struct caller){.uid = config->opener},
                               handle->place.node, NULL, error);
}

const struct handle_kind config_handle = {.open = open_config,
                                          .operations = {.size = sizeof(struct open_config),
                                                         .read = read_text,
                                                         .write = write_config,
                                                         .flush = flush_config,
                                                         .close = close_config}};

bool handle_has_unended_line(struct handle *handle)
{
    return handle->operations == &config_handle.operations &&
           config_writer_has_unended_line(config_of(handle)->writer);
}

struct open_wait {
    struct handle handle;
    struct waiter *waiter;
};

static int open_wait(struct handle *handle, const struct caller *caller)
{
    (void)caller;
    handle->style = HANDLE_STREAM;
    return waiter_open(as_shuffle(handle->place.object), &((struct open_wait *)handle)->waiter);
}

static ssize_t read_wait(struct handle *handle, uint64_t offset, size_t size, char *into)
{
    (void)offset;
    return waiter_read(((struct open_wait *)handle)->waiter, size, into);
}

static void close_wait(struct handle *handle)
{
    struct waiter *waiter = ((struct open_wait *)handle)->waiter;
    if (waiter)
        waiter_close(waiter);
}

const struct handle_kind wait_handle = {
    .open = open_wait,
    .operations = {.size = sizeof(struct open_wait), .read = read_wait, .close = close_wait}};

/* A verb has acted by the time it is open, so `echo > .commit` writes to no effect. */
static int ignore_write(struct handle *handle, uint64_t offset, const char *bytes, size_t size)
{
    (void)handle, (void)offset, (void)bytes, (void)size;
    return 0;
}

static void close_verb(struct handle *handle)
{
    handle->place.space->open_verbs--;
}

int handle_open_verb(struct namespace *space, struct handle **opened)
{
    static const struct handle_operations operations = {
        .size = sizeof(struct handle), .write = ignore_write, .close = close_verb};
    if (!(*opened = handle_new(space, &operations, O_WRONLY)))
        return out_of_memory();
    (*opened)->style = HANDLE_VERB;
    space->open_verbs++;
    return 0;
}
