/* A .config that is open for writing. */
#include "fs/engine/manage/configure.h"
#include "fs/engine/manage/unended_line.h"

struct config_writer {
    struct object *object;
    struct lock lock; /* It covers the lines. */
    struct lines lines;
};

int config_writer_open(any_object object, struct config_writer **opened)
{
    struct config_writer *writer = *opened = malloc(sizeof *writer);
    if (!writer)
        return out_of_memory();
    *writer = (struct config_writer){.object = object_ref(object),
                                     .lines = {.file = ".config", .visit = config_set_line}};
    lock_init(&writer->lock, RANK_TASK);
    return 0;
}

int config_writer_write(struct config_writer *writer, const char *bytes, size_t size)
{
    AUTO_CONFIG changes = {0};
    LOCK(&writer->lock);
    writer->lines.context = &changes;
    int error = lines_feed(&writer->lines, bytes, size);
    writer->lines.context = NULL;
    if (!error)
        error = unended_line_check(writer->object, &writer->lines);
    if (!error && changes.entries.count)
        error = configure_set(writer->object, &changes);
    if (error)
        buffer_truncate(&writer->lines.partial, 0);
    return error;
}

bool config_writer_has_unended_line(struct config_writer *writer)
{
    LOCK(&writer->lock);
    return writer->lines.partial.size;
}

/* Passes the key of the unended line, if it has one, to `submit`. */
static int submit_unended_line(struct config_writer *writer,
                               int (*submit)(struct object *object, struct config *changes))
{
    AUTO_CONFIG changes = {0};
    LOCK(&writer->lock);
    int error = lines_peek_unended(&writer->lines, config_set_line, &changes);
    return error || !changes.entries.count ? error : submit(writer->object, &changes);
}

int config_writer_check(struct config_writer *writer)
{
    return submit_unended_line(writer, configure_check);
}

int config_writer_close(struct config_writer *writer)
{
    int error = submit_unended_line(writer, configure_set_without_waiting);
    object_unref(writer->object);
    lines_free(&writer->lines);
    free(writer);
    return error;
}
