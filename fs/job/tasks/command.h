/* A running CMD. One thread both feeds it and takes its output, so neither pipe can block the
 * other. */
#pragma once

#include "fs/job/tasks/stage.h"

struct command {
    struct worker *worker;
    struct child child;
    bool is_running;
    /* These bytes are still to be fed to it. They are dropped once it has closed its input. */
    const char *pending;
    size_t pending_size;
    uint64_t fed;
    bool has_printed;
    bool has_ignored_input; /* It closed its input, of over a pipeful, without reading any. */
};

/* `variable` is NAME=VALUE. */
int command_start(struct command *command, struct worker *worker, const char *script,
                  const char *variable);
/* Waits until it can feed or read something, and does so. Returns how many bytes it has read, which
 * may be none. */
ssize_t command_exchange(struct command *command, char *into, size_t size);
void command_end_input(struct command *command);
/* Gives -ECHILD, and a clause such as "failed with status 3", unless the command succeeds. */
int command_wait(struct command *command);
/* Ends it, if it still runs. */
void command_abandon(struct command *command);

static inline bool command_takes_input(const struct command *command)
{
    return command->child.input >= 0;
}

static inline bool command_gives_output(const struct command *command)
{
    return command->child.output >= 0;
}
