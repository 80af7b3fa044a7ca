#include "fs/cli/report.h"

#include <stdarg.h>
#include <stdio.h>

#include "fs/base/text.h"

int report(int status, const char *format, ...)
{
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    AUTO_BUFFER printable = {0};
    text_append_printable(&printable, message);
    fprintf(stderr, "shufflefs: %s\n", buffer_text(&printable));
    return status;
}
