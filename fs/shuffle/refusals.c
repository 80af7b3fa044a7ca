/* The lines of .errors. */
#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/logger.h"
#include "fs/base/metrics.h"
#include "fs/base/text.h"
#include "fs/shuffle/catalog.h"

void catalog_note_refusal(struct catalog *catalog, uid_t user, const char *path, int error)
{
    const char *name = error_name(-error);
    if (-error < ERRNO_LIMIT)
        metrics_add(&metrics.refusals[-error], 1);
    bool is_ours = error == -EIO || error == -ENOSPC || error == -ENOMEM;
    logger_write(is_ours ? LOG_WARNING : LOG_DEBUG, "%s: %s: %s", path, name, error_text());

    char now[TIMESTAMP_SIZE];
    logger_timestamp(now);
    struct buffer line = {0};
    buffer_printf(&line, "%s ", now);
    text_append_printable(&line, path);
    buffer_printf(&line, ": %s: ", name);
    if (text_append_printable(&line, error_text())) {
        buffer_free(&line);
        return;
    }
    HOLD(&catalog->refusals.lock);
    catalog->refusals.users[catalog->refusals.count % REFUSALS_KEPT] = user;
    char **oldest = &catalog->refusals.lines[catalog->refusals.count++ % REFUSALS_KEPT];
    free(*oldest);
    *oldest = line.data;
}

void catalog_note_failure(const struct object *object, int error)
{
    AUTO_BUFFER path = {0};
    object_path(object, &path);
    pthread_mutex_lock(&object->catalog->lock);
    uid_t owner = object->owner.uid;
    pthread_mutex_unlock(&object->catalog->lock);
    catalog_note_refusal(object->catalog, owner, path.size ? path.data : "/", error);
}

int catalog_format_refusals(struct catalog *catalog, uid_t reader, struct buffer *into)
{
    bool sees_all = reader == 0 || reader == geteuid();
    HOLD(&catalog->refusals.lock);
    size_t count = catalog->refusals.count;
    for (size_t i = count - MIN(count, REFUSALS_KEPT); i < count; i++)
        if (sees_all || catalog->refusals.users[i % REFUSALS_KEPT] == reader)
            buffer_printf(into, "%s\n", catalog->refusals.lines[i % REFUSALS_KEPT]);
    return buffer_status(into);
}
