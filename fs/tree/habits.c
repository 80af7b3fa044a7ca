#include "fs/tree/habits.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/io.h"
#include "fs/base/text.h"
#include "fs/tree/tree.h"

enum {
    FEW_TRANSFERS = 16,
    EVIDENCE_BYTES = 128 * 1024,
    EVIDENCE_FILES = 8,
    READ_EVIDENCE_BYTES = 1 << 20,
};

#define READ_CALLS "syscr: "
#define WRITE_CALLS "syscw: "

/* Never call this for a close: it can wait for a lock that an exec holds while it closes files. */
static bool count_calls(pid_t thread, const char *label, uint64_t *calls)
{
    char path[64];
    AUTO_BUFFER text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/io", thread, thread);
    const char *field = read_file(AT_FDCWD, path, &text) ? NULL : strstr(buffer_text(&text), label);
    if (field)
        field += strlen(label);
    return field && text_take_number(&field, UINT64_MAX, calls);
}

static void settle(_Atomic enum habit *habit, bool is_large)
{
    atomic_compare_exchange_strong(habit, &(enum habit){HABIT_UNKNOWN},
                                   is_large ? HABIT_LARGE : HABIT_SMALL);
}

void habits_choose_for_reading(struct folder *folder, uint64_t size, const struct caller *caller,
                               struct transfers *transfers)
{
    /* The cache reads a small file with one request, and knows where it ends without another. */
    enum habit habit = size <= LARGE_TRANSFER ? HABIT_SMALL : folder->reading;
    if (habit == HABIT_SMALL)
        return;
    /* A wrong guess about a short file costs little, and is put right at once. */
    transfers->is_direct = habit == HABIT_LARGE || size <= READ_EVIDENCE_BYTES;
    transfers->thread = caller->thread;
    if (transfers->is_direct || count_calls(caller->thread, READ_CALLS, &transfers->calls))
        transfers->habit = &folder->reading;
}

void habits_note(struct transfers *transfers, size_t size)
{
    if (!transfers->habit)
        return;
    uint64_t before = atomic_fetch_add(&transfers->bytes, size), calls;
    uint64_t few = FEW_TRANSFERS + (before + size) / LARGE_TRANSFER;
    if (transfers->is_direct) {
        if (++transfers->count > few)
            *transfers->habit = HABIT_SMALL;
    } else if (before < READ_EVIDENCE_BYTES && before + size >= READ_EVIDENCE_BYTES &&
               count_calls(transfers->thread, READ_CALLS, &calls)) {
        settle(transfers->habit, calls - transfers->calls <= few);
    }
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
    uint64_t bytes =
                 datafile_size(attempt->log) - MIN(sample->log_size, datafile_size(attempt->log)),
             calls;
    if (!sample->habit || sample->thread != caller->thread ||
        (++sample->files < EVIDENCE_FILES && bytes < EVIDENCE_BYTES))
        return;
    if (bytes && count_calls(caller->thread, WRITE_CALLS, &calls)) {
        calls -= sample->calls;
        bool is_large = calls <= 2 * sample->files + bytes / LARGE_TRANSFER;
        /* Fewer calls than files means that other processes did the writing. */
        if (calls >= sample->files)
            settle(sample->habit, is_large);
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
        *sample = (struct write_sample){.thread = caller->thread,
                                        .log_size = datafile_size(attempt->log)};
        sample->habit = count_calls(caller->thread, WRITE_CALLS, &sample->calls) ? habit : NULL;
    }
    transfers->is_direct = *habit == HABIT_LARGE;
    transfers->habit = transfers->is_direct ? habit : NULL;
}
