#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/io.h"
#include "fs/cli/commands.h"
#include "fs/cli/report.h"
#include "fs/client/input.h"
#include "fs/client/supervisor.h"
#include "fs/client/target.h"

enum { PIECE_SIZE = 4 << 20 };

static const char help[] =
    "usage: shufflefs put APP_DIR NAME [FILE]\n"
    "\n"
    "Stores FILE, or standard input, as the block APP_DIR/.blocks/NAME. The block appears whole\n"
    "or not at all, and never changes.\n"
    "\n"
    "  --help  show this text\n"
    "\n"
    "Exit status: 0 if it is stored; 3 if the block is already present; 2 for wrong usage;\n"
    "1 otherwise.\n";

struct put {
    struct target application;
    struct supervisor *supervisor;
    const char *source;
    char block[PATH_MAX], attempt[64]; /* under the application */
};

/* Fills the piece unless the input ends, since each write is a request to the daemon. */
static ssize_t read_piece(struct put *put, int input, char *piece)
{
    const char *name = input_name(put->source);
    ssize_t size = 0;
    for (ssize_t got = 1; got && size < PIECE_SIZE; size += got) {
        got = supervisor_read(put->supervisor, input, name, piece + size, PIECE_SIZE - size, -1);
        if (got < 0)
            return got;
    }
    return size;
}

static int copy(struct put *put, int input, int output)
{
    AUTO_BUFFER piece = {0};
    if (!buffer_extend(&piece, PIECE_SIZE))
        return out_of_memory();
    for (ssize_t size = PIECE_SIZE; size == PIECE_SIZE;) {
        size = read_piece(put, input, piece.data);
        if (size < 0)
            return size;
        if (write_all(output, piece.data, size) < 0)
            return target_error(&put->application, put->attempt, "write it");
    }
    return 0;
}

static int store(struct put *put)
{
    const struct target *application = &put->application;
    if (!faccessat(application->folder, put->block, F_OK, 0))
        return -EEXIST;
    AUTO_CLOSE int input = input_open(put->source);
    if (input < 0)
        return input;
    char tag[TAG_SIZE];
    client_make_tag(tag);
    snprintf(put->attempt, sizeof put->attempt, ".blocks/.put-%s", tag);
    int output = openat(application->folder, put->attempt,
                        O_WRONLY | O_CREAT | O_EXCL | O_DIRECT | O_CLOEXEC, 0666);
    if (output < 0)
        return target_error(application, put->attempt, "create it");
    int result = copy(put, input, output);
    if (close(output) < 0 && !result)
        result = target_error(application, put->attempt, "write it");
    /* Ctrl-C ends the writer of a pipe too, which looks like the end of the input. */
    if (supervisor_must_stop(put->supervisor))
        result = refuse(EINTR, "stopped by SIG%s",
                        sigabbrev_np(supervisor_stop_signal(put->supervisor)));
    if (!result && renameat(application->folder, put->attempt, application->folder, put->block) < 0)
        result = target_error(application, put->attempt, "commit it");
    if (result < 0)
        unlinkat(application->folder, put->attempt, 0);
    return result;
}

static int put_block(struct put *put, const char *folder, const char *name)
{
    if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > NAME_MAX)
        return report(
            EXIT_USAGE,
            "'%s' cannot name a block; use 1 to %d bytes with no slash and no leading dot", name,
            NAME_MAX);
    if (supervisor_start(&put->supervisor) < 0 ||
        target_open_as(&put->application, folder, TARGET_APPLICATION) < 0)
        return report(EXIT_FAILURE, "%s", error_text());
    snprintf(put->block, sizeof put->block, ".blocks/%s", name);
    int result = store(put), stop_signal = supervisor_stop_signal(put->supervisor);
    if (result == -EEXIST)
        return report(EXIT_ALREADY_THERE,
                      "block %s is already present in %s; remove it first, or use another name",
                      name, folder);
    if (!result)
        return EXIT_SUCCESS;
    int status = stop_signal ? EXIT_SIGNAL_BASE + stop_signal : EXIT_FAILURE;
    return report(status, "block %s not stored: %s", name, error_text());
}

int command_put(int argc, char **argv)
{
    static const struct option known[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", known, NULL);
    if (option != -1)
        return report_help_or_bad_option(option, argv, help);
    int count = argc - optind;
    if (count < 2 || count > 3)
        return report(EXIT_USAGE, "put takes APP_DIR NAME [FILE]; see shufflefs put --help");
    struct put put = {.application.folder = -1, .source = count == 3 ? argv[optind + 2] : "-"};
    int status = put_block(&put, argv[optind], argv[optind + 1]);
    target_close(&put.application);
    return supervisor_end(put.supervisor, status);
}
