#include "fs/tree/habits.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/io.h"
#include "fs/base/text.h"

enum {
    LARGE_TRANSFER = 32 * 1024, /* a request costs about as much as caching this many bytes */
    FEW_TRANSFERS = 16,
    EVIDENCE_BYTES = 128 * 1024,
    EVIDENCE_FILES = 8,
};

void habits_choose_for_reading(struct folder *folder, uint64_t size, struct transfers *transfers)
{
    /* The cache reads a small file with one request, and knows where it ends without another. */
    if (size > LARGE_TRANSFER && folder->reading != HABIT_SMALL)
        transfers->habit = &folder->reading;
}

void habits_note(struct transfers *transfers, size_t size)
{
    if (!transfers->habit)
        return;
    uint64_t bytes = atomic_fetch_add(&transfers->bytes, size) + size;
    if (++transfers->count > FEW_TRANSFERS + bytes / LARGE_TRANSFER)
        *transfers->habit = HABIT_SMALL;
}

/* The thread is waiting for us in an open. At its close this could wait for a lock that an exec
 * holds while it waits for us. */
static bool count_write_calls(pid_t thread, uint64_t *calls)
{
    char path[64];
    AUTO_BUFFER text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/io", thread, thread);
    const char *field =
        read_file(AT_FDCWD, path, &text) ? NULL : strstr(buffer_text(&text), "syscw: ");
    if (field)
        field += strlen("syscw: ");
    return field && text_take_number(&field, UINT64_MAX, calls);
}

static _Atomic enum habit *habit_for(struct folder *folder, const char *name)
{
    if (!file_is_control(name))
        return &folder->writing_files;
    return strcmp(name, ".data") ? NULL : &folder->writing_data;
}

/* Compares the calls that a thread has made since its first create with the bytes that came. */
static void conclude(struct attempt *attempt, const struct caller *caller)
{
    struct write_sample *sample = &attempt->sample;
    uint64_t bytes = log_size(attempt->log) - MIN(sample->log_size, log_size(attempt->log)), calls;
    if (!sample->habit || sample->thread != caller->thread ||
        (++sample->files < EVIDENCE_FILES && bytes < EVIDENCE_BYTES))
        return;
    if (bytes && count_write_calls(caller->thread, &calls)) {
        calls -= sample->calls;
        bool is_large = calls <= 2 * sample->files + bytes / LARGE_TRANSFER;
        /* Fewer calls than files means that other processes did the writing. */
        if (calls >= sample->files)
            atomic_compare_exchange_strong(sample->habit, &(enum habit){HABIT_UNKNOWN},
                                           is_large ? HABIT_LARGE : HABIT_SMALL);
    }
    sample->habit = NULL;
}

void habits_choose_for_writing(struct file *file, const struct caller *caller, int flags,
                               struct transfers *transfers)
{
    struct attempt *attempt = attempt_of(file);
    struct write_sample *sample = &attempt->sample;
    conclude(attempt, caller);
    _Atomic enum habit *habit = habit_for(parent_folder(attempt), file->object.name);
    if (!habit || (flags & O_ACCMODE) != O_WRONLY)
        return;
    if (*habit == HABIT_UNKNOWN && !sample->thread && caller->thread > 0) {
        *sample =
            (struct write_sample){.thread = caller->thread, .log_size = log_size(attempt->log)};
        sample->habit = count_write_calls(caller->thread, &sample->calls) ? habit : NULL;
    }
    transfers->habit = *habit == HABIT_LARGE ? habit : NULL;
}
