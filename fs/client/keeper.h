/* The processes that stand between a client and its child commands. Only supervisor.c uses this.
 *
 * The launcher is forked while the client is still small and has one thread, and it forks a keeper
 * for each child. A fork of the client itself would hold a copy of its memory and of its open
 * files, and a file that is open for writing makes a commit fail.
 *
 * A keeper runs one command, and adopts every process that the command leaves behind. It shares a
 * stream socket with the client. The client sends a request, and then a byte for each signal to
 * pass on. The keeper answers with an outcome, and closes the socket once no process is left. If
 * the client dies, the keeper ends them all. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

/* Each message to the launcher carries these descriptors. */
enum { KEEPER_SOCKET, KEEPER_INPUT, KEEPER_OUTPUT, KEEPER_DESCRIPTORS };

/* `text_size` bytes follow it: the command's words and then its NAME=VALUE variables, each ended by
 * a NUL. */
struct keeper_request {
    size_t word_count, text_size;
};

/* This stands in for a signal that the terminal has already sent to the whole process group. */
enum { KEEPER_STOP_QUIETLY = 0 };

struct keeper_outcome {
    int status; /* This is the status as a shell gives it. */
    int start_error;
    bool is_orphans; /* The command succeeded, and the status is of a process that it left. */
    /* Unless it is 0, this is no outcome yet, but notice that this process keeps the
     * end waiting. */
    pid_t lingering;
};

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

/* Serves `socket` until the client shuts it down. Commands start with `signal_mask`. */
__attribute__((noreturn)) void launcher_run(int socket, const sigset_t *signal_mask);
/* Asks for a keeper. It fails with errno set. */
int launcher_send(int socket, const int descriptors[KEEPER_DESCRIPTORS]);
