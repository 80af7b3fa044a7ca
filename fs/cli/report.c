#include "fs/cli/report.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "fs/base/text.h"

int report(int status, const char *format, ...)
{
    AUTO_BUFFER message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_append_message(&message, TEXT_MESSAGE_MAX, format, arguments);
    va_end(arguments);
    fprintf(stderr, "shufflefs: %s\n", buffer_text(&message));
    return status;
}

void report_lingering(const char *name, pid_t process)
{
    report(0, "%s has ended; waiting for process %d, which it left running", name, process);
}

int report_help_or_bad_option(int option, char **argv, const char *help)
{
    if (option == 'h')
        return fputs(help, stdout) < 0;
    char letter[] = {'-', (char)optopt, '\0'};
    const char *given = argv[optind - 1];
    if (option == ':')
        return report(EXIT_USAGE, "%s needs a value; see shufflefs %s --help", given, argv[0]);
    return report(EXIT_USAGE, "'%s' is not an option; see shufflefs %s --help",
                  optopt && strncmp(given, "--", 2) != 0 ? letter : given, argv[0]);
}
