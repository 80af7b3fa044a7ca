#include "fs/client/refusals.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "fs/base/io.h"
#include "fs/base/text.h"

void refusals_read(const char *path, size_t mount_size, struct buffer *lines)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%.*s/.errors", (int)mount_size, path);
    read_file(AT_FDCWD, name, lines);
}

/* Splits "BELOW: ERRNO: cause". A file's name may hold ": " too, so the errno's form decides. */
static bool split_fields(char *text, struct refusal *refusal)
{
    for (char *mark = text; (mark = strstr(mark, ": E")); mark++) {
        char *name = mark + 2, *end = name + strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
        if (end[0] != ':' || end[1] != ' ')
            continue;
        *mark = *end = '\0';
        *refusal =
            (struct refusal){.below = text + (*text == '/'), .error_name = name, .cause = end + 2};
        return !*text || *text == '/';
    }
    return false;
}

bool refusals_next(char **lines, const char *folder, const char *name, struct refusal *refusal)
{
    AUTO_BUFFER wanted = {0};
    text_append_printable(&wanted, folder);
    buffer_printf(&wanted, "/");
    if (text_append_printable(&wanted, name) < 0)
        return false;
    for (char *line; (line = strsep(lines, "\n"));) {
        char *time_end = strchr(line, ' ');
        if (time_end && !strncmp(time_end + 1, wanted.data, wanted.size) &&
            split_fields(time_end + 1 + wanted.size, refusal))
            return true;
    }
    return false;
}
