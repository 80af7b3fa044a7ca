/* Runs at most one command, and holds back the signals that would end this process, so that an
 * attempt is always committed or aborted first. Signals are taken only inside these functions. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct supervisor {
    int signals; /* a signalfd */
    sigset_t original_mask;
    int stop_signal; /* the first that asked to stop, or 0 */
    bool stopped_by_terminal;
    pid_t child;      /* 0 when none runs */
    int child_status; /* as a shell gives it */
};

/* Call before starting any thread. It holds to the end of the process. */
int supervisor_start(struct supervisor *supervisor);

/* With `output`, the command's standard output becomes a pipe, and *output its reading end. A
 * command that cannot be run says so itself, and exits with 126 or 127. */
int supervisor_run(struct supervisor *supervisor, char **command, int *output);
/* Passes signals on until the command ends. */
void supervisor_wait(struct supervisor *supervisor);
/* Sends the signal to the command and to the processes that it has started. */
void supervisor_signal(const struct supervisor *supervisor, int signal_number);

/* Opens a file, or standard input for "-", without waiting for a FIFO's writer. */
int supervisor_open_input(const char *path);
/* As read(2), with a negative errno and a sentence that names `name`. -EINTR once a signal has
 * asked to stop, and -ETIMEDOUT after `timeout_ms` (-1 for none) with nothing to read. */
ssize_t supervisor_read(struct supervisor *supervisor, int input, const char *name, void *bytes,
                        size_t size, int timeout_ms);

/* Whether a signal has asked to stop, up to now. */
bool supervisor_must_stop(struct supervisor *supervisor);
/* Returns `status`, unless it stands for Ctrl-C: then the process dies of it, since only that makes
 * a shell leave its loop. */
int supervisor_exit_status(const struct supervisor *supervisor, int status);

enum { EXIT_SIGNAL_BASE = 128 };
