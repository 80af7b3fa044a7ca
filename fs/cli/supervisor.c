#include "fs/cli/supervisor.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/io.h"
#include "fs/base/text.h"
#include "fs/cli/report.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, PIPE_SIZE = 1 << 20 };

int supervisor_start(struct supervisor *supervisor)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2};
    *supervisor = (struct supervisor){0};
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        struct sigaction action;
        sigaction(passed_on[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) /* as under nohup */
            sigaddset(&taken, passed_on[i]);
    }
    /* An inherited SIG_IGN would throw the command's exit status away. */
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&taken, SIGCHLD);
    supervisor->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    if (supervisor->signals < 0)
        return system_error("watch for signals");
    /* A message to a closed pipe must not end the process before it has cleaned up. */
    sigaddset(&taken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &taken, &supervisor->original_mask);
    return 0;
}

__attribute__((noreturn)) static void become(const struct supervisor *supervisor, pid_t parent,
                                             char **command, int output)
{
    /* After kill -9 nobody would commit what it writes. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent || (output >= 0 && dup2(output, STDOUT_FILENO) < 0))
        _exit(EXIT_CANNOT_RUN);
    pthread_sigmask(SIG_SETMASK, &supervisor->original_mask, NULL);
    execvp(command[0], command);
    _exit(report(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s",
                 command[0], strerror(errno)));
}

int supervisor_run(struct supervisor *supervisor, char **command, int *output)
{
    int ends[2] = {-1, -1};
    if (output) {
        if (pipe2(ends, O_CLOEXEC) < 0)
            return system_error("make a pipe");
        fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
        *output = ends[0];
    }
    AUTO_CLOSE int writing_end = ends[1];
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        return system_error("start %s", command[0]);
    if (!child)
        become(supervisor, parent, command, writing_end);
    supervisor->child = child;
    return 0;
}

static void append_children(pid_t parent, struct buffer *family)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    glob_t lists = {0};
    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        AUTO_BUFFER text = {0};
        read_file(AT_FDCWD, lists.gl_pathv[i], &text);
        const char *at = buffer_text(&text);
        for (uint64_t child; text_take_number(&at, INT32_MAX, &child); at += *at == ' ')
            buffer_append(family, &(pid_t){child}, sizeof(pid_t));
    }
    globfree(&lists);
}

/* The command stays in our process group, where it can use the terminal and a kill of the group
 * reaches it. But `sh -c 'a | b'` passes no signal on, so its descendants are looked up. */
void supervisor_signal(const struct supervisor *supervisor, int signal_number)
{
    if (!supervisor->child)
        return;
    AUTO_BUFFER descendants = {0};
    append_children(supervisor->child, &descendants);
    for (size_t i = 0; i < BUFFER_COUNT(&descendants, pid_t); i++)
        append_children(BUFFER_ITEMS(&descendants, pid_t)[i], &descendants);
    kill(supervisor->child, signal_number);
    BUFFER_FOREACH(pid_t, descendant, &descendants)
        kill(*descendant, signal_number);
}

static void reap(struct supervisor *supervisor)
{
    int status;
    if (!supervisor->child || waitpid(supervisor->child, &status, WNOHANG) <= 0)
        return;
    supervisor->child = 0;
    supervisor->child_status =
        WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

static void take_signal(struct supervisor *supervisor, const struct signalfd_siginfo *received)
{
    int number = received->ssi_signo;
    if (number == SIGCHLD) {
        reap(supervisor);
        return;
    }
    /* Programs use these for reports, not to stop. */
    if ((number == SIGUSR1 || number == SIGUSR2) && supervisor->child) {
        kill(supervisor->child, number);
        return;
    }
    /* A key at the terminal has signalled the whole process group already. */
    bool from_terminal = received->ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    if (!from_terminal)
        supervisor_signal(supervisor, number);
    if (!supervisor->stop_signal) {
        supervisor->stop_signal = number;
        supervisor->stopped_by_terminal = from_terminal;
    }
}

bool supervisor_must_stop(struct supervisor *supervisor)
{
    struct signalfd_siginfo received;
    while (read(supervisor->signals, &received, sizeof received) > 0)
        take_signal(supervisor, &received);
    return supervisor->stop_signal;
}

void supervisor_wait(struct supervisor *supervisor)
{
    while (supervisor->child) {
        poll(&(struct pollfd){.fd = supervisor->signals, .events = POLLIN}, 1, -1);
        supervisor_must_stop(supervisor);
    }
}

int supervisor_open_input(const char *path)
{
    int input = strcmp(path, "-") != 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                                       : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return input < 0 ? system_error("open %s", path) : input;
}

ssize_t supervisor_read(struct supervisor *supervisor, int input, const char *name, void *bytes,
                        size_t size, int timeout_ms)
{
    for (;;) {
        struct pollfd watched[] = {{.fd = supervisor->signals, .events = POLLIN},
                                   {.fd = input, .events = POLLIN}};
        int ready = TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), timeout_ms));
        if (ready <= 0)
            return ready < 0 ? system_error("wait for %s", name) : -ETIMEDOUT;
        if (watched[0].revents && supervisor_must_stop(supervisor))
            return refuse(EINTR, "stopped by a signal");
        if (!watched[1].revents)
            continue;
        ssize_t got = read(input, bytes, size);
        if (got >= 0)
            return got;
        if (errno != EAGAIN && errno != EINTR)
            return system_error("read %s", name);
    }
}

int supervisor_exit_status(const struct supervisor *supervisor, int status)
{
    if (supervisor->stopped_by_terminal && status == EXIT_SIGNAL_BASE + SIGINT) {
        raise(SIGINT);
        pthread_sigmask(SIG_SETMASK, &supervisor->original_mask, NULL);
    }
    return status;
}
