#include "fs/tree/config_writer.h"

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/lines.h"

struct config_writer {
    struct object *object;
    pthread_mutex_t lock; /* protects the rest */
    struct lines lines;
};

int config_writer_open(struct object *object, struct config_writer **opened)
{
    struct config_writer *writer = *opened = malloc(sizeof *writer);
    if (!writer)
        return out_of_memory();
    *writer = (struct config_writer){.object = object,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .lines = {.file = ".config", .visit = config_set_line}};
    return 0;
}

int config_writer_write(struct config_writer *writer, const char *bytes, size_t size)
{
    HOLD(&writer->lock);
    json_auto_t *changes = writer->lines.context = json_object();
    int error = changes ? lines_feed(&writer->lines, bytes, size) : out_of_memory();
    if (!error)
        error = configure_check_partial(writer->object, &writer->lines);
    if (!error && json_object_size(changes))
        error = configure_set(writer->object, changes);
    if (error)
        buffer_truncate(&writer->lines.partial, 0);
    return error;
}

bool config_writer_has_unended_line(struct config_writer *writer)
{
    HOLD(&writer->lock);
    return writer->lines.partial.size;
}

/* Passes the unended line, if it sets a key, to configure_check or configure_set. */
static int submit_unended_line(struct config_writer *writer,
                               int (*submit)(struct object *object, json_t *changes))
{
    HOLD(&writer->lock);
    const struct lines *open = &writer->lines;
    if (!open->partial.size)
        return 0;
    json_auto_t *changes = json_object();
    AUTO_LINES last = {
        .file = open->file, .visit = open->visit, .context = changes, .number = open->number};
    int error =
        changes ? lines_feed(&last, open->partial.data, open->partial.size) : out_of_memory();
    if (!error)
        error = lines_finish(&last);
    if (error || !json_object_size(changes))
        return error;
    return submit(writer->object, changes);
}

int config_writer_check(struct config_writer *writer)
{
    return submit_unended_line(writer, configure_check);
}

int config_writer_close(struct config_writer *writer)
{
    if (!writer)
        return 0;
    int error = submit_unended_line(writer, configure_set);
    lines_free(&writer->lines);
    free(writer);
    return error;
}
