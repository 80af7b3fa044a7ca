/* shufflefs run: what the user sees of a job. */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/display.h"
#include "fs/cli/report.h"
#include "fs/cli/run_options.h"
#include "fs/job/job.h"

#define ERASE_TO_END "\033[K"

enum { BAR_CELLS = 20, LARGE_ALLOCATION = 1 << 20 };

static struct {
    pthread_mutex_t lock; /* The lock protects the rest, and standard error. */
    bool is_shown, has_named_mount;
    int64_t stage_started;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void erase_progress_locked(void)
{
    if (progress.is_shown)
        fputs("\r" ERASE_TO_END, stderr);
    progress.is_shown = false;
}

__attribute__((format(printf, 1, 2))) static void tell(const char *format, ...)
{
    char sentence[TEXT_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    HOLD(&progress.lock);
    erase_progress_locked();
    report(0, "%s", sentence);
}

static void describe_progress(const struct job_progress *now, struct buffer *line)
{
    buffer_printf(line, "%-6s  ", now->stage);
    if (now->total) {
        display_progress_bar(line, MIN(now->done, now->total), now->total, BAR_CELLS);
        buffer_printf(line, "  ");
    }
    double rate =
        (double)now->done * NANOSECONDS / (double)(clock_now() - progress.stage_started + 1);
    buffer_printf(line, "%s  %s/s", display_size(now->done).text, display_size(rate).text);
    if (!now->done || now->done > now->total)
        return;
    uint64_t left = (double)(now->total - now->done) / rate + 1;
    if (left >= 3600)
        buffer_printf(line, "  %" PRIu64 " h %" PRIu64 " min left", left / 3600, left / 60 % 60);
    else if (left >= 60)
        buffer_printf(line, "  %" PRIu64 " min %" PRIu64 " s left", left / 60, left % 60);
    else
        buffer_printf(line, "  %" PRIu64 " s left", left);
}

static void show_progress(const struct job_progress *now)
{
    HOLD(&progress.lock);
    if (!now) {
        erase_progress_locked();
        progress.stage_started = clock_now();
        return;
    }
    /* A job in the background would write over the prompt, and any job over what is being typed to
     * it, or over its own records. */
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (!isatty(STDERR_FILENO) || (foreground > 0 && foreground != getpgrp()) || now->uses_terminal)
        return;
    if (!progress.has_named_mount)
        report(0, "the job's mount is at %s", now->mount);
    progress.has_named_mount = true;
    AUTO_BUFFER line = {0};
    describe_progress(now, &line);
    /* The cursor rests at the start, so that what a CMD prints replaces the line. */
    int columns = display_terminal_size(STDERR_FILENO).columns;
    fprintf(stderr, "\r%.*s" ERASE_TO_END "\r", columns - 1, buffer_text(&line));
    progress.is_shown = true;
}

static void tune_process(void)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    /* What one stage frees must go back to the system, since the next takes all of --memory. */
    mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
    mallopt(M_TRIM_THRESHOLD, LARGE_ALLOCATION);
    /* A file that is too large is then an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
}

static int report_outcome(int result, struct supervisor *supervisor)
{
    int stop_signal = supervisor_stop_signal(supervisor);
    if (!result)
        return 0;
    if (stop_signal)
        return EXIT_SIGNAL_BASE + stop_signal;
    if (result == -EPIPE)
        return EXIT_SIGNAL_BASE + SIGPIPE;
    return report(result == -EEXIST ? EXIT_ALREADY_THERE : EXIT_FAILURE, "%s", error_text());
}

int command_run(int argc, char **argv)
{
    struct job_options options;
    int status;
    if (!run_options_parse(argc, argv, &options, &status))
        return status;
    options.tell = tell;
    options.on_lingering = report_lingering;
    options.show_progress = show_progress;
    struct supervisor *supervisor;
    bool has_commands = options.mapper || options.reducer;
    if ((has_commands ? supervisor_start(&supervisor) : supervisor_start_childless(&supervisor)) <
        0)
        return report(EXIT_FAILURE, "%s", error_text());
    tune_process();
    progress.stage_started = clock_now();
    return supervisor_end(supervisor, report_outcome(job_run(&options, supervisor), supervisor));
}
