#include "fs/tree/config_writer.h"

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/lines.h"

struct config_writer {
    struct object *object;
    pthread_mutex_t lock; /* protects the rest */
    struct lines lines;
    bool is_flushed;
};

int config_writer_open(struct object *object, struct config_writer **opened)
{
    struct config_writer *writer = *opened = malloc(sizeof *writer);
    if (!writer)
        return out_of_memory();
    *writer = (struct config_writer){
        object, PTHREAD_MUTEX_INITIALIZER, {.file = ".config", .visit = config_set_line}, true};
    return 0;
}

static int apply(struct object *object, struct lines *lines, const char *bytes, size_t size,
                 bool ends_line)
{
    json_auto_t *changes = lines->context = json_object();
    int error = changes ? lines_feed(lines, bytes, size) : out_of_memory();
    if (!error && ends_line)
        error = lines_finish(lines);
    if (!error && json_object_size(changes))
        error = configure_set(object, changes);
    if (error)
        buffer_truncate(&lines->partial, 0);
    return error;
}

int config_writer_write(struct config_writer *writer, const char *bytes, size_t size)
{
    HOLD(&writer->lock);
    writer->is_flushed = false;
    return apply(writer->object, &writer->lines, bytes, size, false);
}

/* Any copy of the descriptor that is closed comes here, so the line is kept: it may yet go on. */
int config_writer_flush(struct config_writer *writer)
{
    HOLD(&writer->lock);
    const struct lines *open = &writer->lines;
    if (writer->is_flushed || !open->partial.size)
        return 0;
    writer->is_flushed = true;
    AUTO_LINES last = {.file = open->file, .visit = open->visit, .number = open->number};
    return apply(writer->object, &last, open->partial.data, open->partial.size, true);
}

void config_writer_close(struct config_writer *writer)
{
    if (writer)
        lines_free(&writer->lines);
    free(writer);
}
