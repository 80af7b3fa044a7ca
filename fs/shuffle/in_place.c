#include "fs/shuffle/in_place.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/text.h"
#include "fs/shuffle/attempt.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { FIELD_NAME = 2, FIELD_PARENT = 4, FIELD_START_TIME = 22 };

static const char *read_proc(pid_t id, const char *file, struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", id, file);
    buffer_truncate(text, 0);
    return read_file(AT_FDCWD, path, text) ? "" : buffer_text(text);
}

/* 0 if there is no such field. The name may hold spaces and brackets, so fields count from its end.
 */
static uint64_t stat_field(const char *stat, int field)
{
    const char *at = strrchr(stat, ')');
    for (int passed = FIELD_NAME; at && passed < field; passed++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

/* Appends the thread's process, then its parent, and so on, as far as /proc shows them. */
static void list_ancestors(pid_t thread, struct buffer *into)
{
    AUTO_BUFFER text = {0};
    const char *group = strstr(read_proc(thread, "status", &text), "\nTgid:");
    pid_t id = group ? (pid_t)strtol(group + strlen("\nTgid:"), NULL, 10) : 0;
    while (id > 0) {
        const char *stat = read_proc(id, "stat", &text);
        struct process process = {.id = id, .started_at = stat_field(stat, FIELD_START_TIME)};
        if (!*stat || buffer_append(into, &process, sizeof process))
            return;
        id = (pid_t)stat_field(stat, FIELD_PARENT);
    }
}

static bool is_among(const struct process *process, const struct buffer *processes)
{
    BUFFER_FOREACH(const struct process, each, processes)
        if (each->id == process->id && each->started_at == process->started_at)
            return true;
    return false;
}

static int refuse_copy(const char *sign)
{
    return refuse(EPERM,
                  "MAP %s, as by a tool that copies or moves a folder, which would commit nothing; "
                  "copy the folder to MAP.TAG, and then create .commit in that",
                  sign);
}

int in_place_check_mkdir(const char *name, mode_t mode)
{
    uint64_t map;
    if (text_to_number(name, MAP_MAX, &map) && !(mode & (S_IRWXG | S_IRWXO)))
        return refuse_copy("was made with a private mode");
    return 0;
}

void in_place_note_mkdir(struct attempt *attempt, const struct caller *caller, mode_t mode)
{
    in_place_begin_run(attempt, caller);
    HOLD(&attempt->lock);
    attempt->in_place.maker = caller->thread;
    attempt->in_place.has_copied_mode = (mode & ACCESSPERMS) != ACCESSPERMS;
    attempt->in_place.had_no_umask = !caller->umask;
}

void in_place_begin_run(struct attempt *attempt, const struct caller *caller)
{
    if (attempt->tag)
        return;
    struct buffer ancestors = {0};
    list_ancestors(caller->thread, &ancestors);
    HOLD(&attempt->lock);
    buffer_free(&attempt->in_place.ancestors);
    attempt->in_place.ancestors = ancestors;
    attempt->in_place.run = (struct process){0};
    attempt->in_place.last_writer = 0;
}

static int check_run(struct attempt *attempt, pid_t thread)
{
    AUTO_BUFFER ancestors = {0};
    list_ancestors(thread, &ancestors);
    HOLD(&attempt->lock);
    struct in_place *guard = &attempt->in_place;
    BUFFER_FOREACH(const struct process, ancestor, &ancestors)
        if (!guard->run.id && is_among(ancestor, &guard->ancestors))
            guard->run = *ancestor;
    if (guard->run.id && ancestors.size && !is_among(&guard->run, &ancestors))
        return refuse(ECANCELED, "another run has written to this attempt in place, and may have "
                                 "died midway; begin a rerun with .abort, or use MAP.TAG");
    guard->last_writer = thread;
    return 0;
}

/* GNU's tools create each file with O_EXCL. BusyBox clears the umask for its mkdir alone. */
static bool creates_like_a_copier(const struct in_place *guard, const struct caller *maker,
                                  int flags)
{
    if (guard->had_no_umask)
        return guard->has_copied_mode || maker->umask;
    return guard->has_copied_mode && (flags & O_EXCL);
}

int in_place_check_create(struct attempt *attempt, const struct caller *caller, int flags)
{
    if (attempt->tag || attempt->failure)
        return 0;
    pthread_mutex_lock(&attempt->lock);
    struct in_place guard = attempt->in_place;
    pthread_mutex_unlock(&attempt->lock);
    if (guard.maker == caller->thread && creates_like_a_copier(&guard, caller, flags))
        return attempt_fail(attempt, refuse_copy("was made with a mode of its own, and filled"));
    int error = guard.last_writer == caller->thread ? 0 : check_run(attempt, caller->thread);
    return error ? attempt_fail(attempt, error) : 0;
}

int in_place_check_set_times(struct attempt *attempt, const struct caller *caller)
{
    HOLD(&attempt->lock);
    if (attempt->tag || attempt->in_place.maker != caller->thread)
        return 0;
    return attempt_fail(attempt, refuse_copy("had its times set by its maker"));
}
