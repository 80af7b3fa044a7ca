/* Messages and exit statuses that all the subcommands share. */
#pragma once

#include <sys/types.h>

enum {
    EXIT_USAGE = 2,
    EXIT_ALREADY_THERE = 3, /* The map or block exists, and this command did not make it. */
};

/* Prints "shufflefs: <message>" on standard error, with users' names made printable, and returns
 * `status`. */
__attribute__((format(printf, 2, 3))) int report(int status, const char *format, ...);

/* Says why a command is still waited for; see struct child_options. */
void report_lingering(const char *name, pid_t process);

/* Handles an option that ends the command, and returns the exit status. It prints `help` for 'h',
 * and otherwise reports what getopt_long, given ":", could not take. */
int report_help_or_bad_option(int option, char **argv, const char *help);
