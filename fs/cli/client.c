#include "fs/cli/client.h"

#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/io.h"
#include "fs/base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/mount_table.h"
#include "fs/cli/report.h"

static int not_mounted(const char *path)
{
    return refuse(ENODEV, "%s is not on a shufflefs mount; check the path, or run shufflefs mount",
                  path);
}

/* Says whether the folder is missing from a mount, or the mount itself is. */
static int missing_folder(const char *path)
{
    char parent[PATH_MAX], resolved[PATH_MAX];
    snprintf(parent, sizeof parent, "%s%s", *path == '/' ? "" : "./", path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        if (realpath(parent, resolved)) {
            if (!mount_table_find(resolved, &(struct mount_entry){0}))
                break;
            return refuse(ENOENT, "%s does not exist; check the name, or create it with mkdir -p",
                          path);
        }
    }
    return not_mounted(path);
}

static int cannot_open(const char *path)
{
    if (errno == ENOTCONN || errno == ECONNABORTED)
        return refuse(ENOTCONN, "%s is on a mount whose daemon is gone; run shufflefs mount again",
                      path);
    return errno == ENOENT || errno == ESTALE ? missing_folder(path)
                                              : system_error("open %s", path);
}

/* By the names that it answers to, which also holds for a folder that is bind-mounted. */
static enum place_kind kind_of(int folder)
{
    static const struct {
        const char *name;
        enum place_kind kind;
    } signs[] = {
        {".descriptors", PLACE_SHUFFLE}, {".executors", PLACE_APPLICATION}, {".help", PLACE_MOUNT}};
    struct stat attributes;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (!fstatat(folder, signs[i].name, &attributes, 0))
            return signs[i].kind;
    return PLACE_OTHER;
}

int place_open(struct place *place, const char *path)
{
    /* statfs always reaches the daemon, where the other calls may be answered from a cache. */
    struct statfs filesystem;
    if (statfs(path, &filesystem) < 0 || !realpath(path, place->path))
        return cannot_open(path);
    struct mount_entry mount;
    if (!mount_table_find(place->path, &mount))
        return not_mounted(path);
    place->mount_size = mount.path_size;
    place->folder = open(place->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place->folder < 0)
        return cannot_open(path);
    place->kind = kind_of(place->folder);
    /* The kernel may still know the name of a folder that was released; only the daemon can say. */
    struct statx attributes;
    if (place->kind == PLACE_OTHER && statx(place->folder, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC,
                                            STATX_BASIC_STATS, &attributes) < 0)
        return cannot_open(path);
    return 0;
}

int place_open_as(struct place *place, const char *path, enum place_kind kind)
{
    int result = place_open(place, path);
    if (result < 0 || place->kind == kind)
        return result;
    return refuse(EINVAL, "%s is not %s", path,
                  kind == PLACE_SHUFFLE ? "a shuffle; give MOUNTPOINT/APP/SHUFFLE"
                                        : "an application; give MOUNTPOINT/APP");
}

void place_close(struct place *place)
{
    cleanup_close(&place->folder);
}

int place_error(const struct place *place, const char *name, const char *what)
{
    int code = errno;
    if (code == ENOTCONN || code == ECONNABORTED)
        return refuse(ENOTCONN, "cannot %s: the daemon is gone; run shufflefs mount again", what);
    AUTO_BUFFER path = {0};
    AUTO_BUFFER errors = {0};
    AUTO_BUFFER wanted = {0};
    buffer_printf(&path, "%.*s/.errors", (int)place->mount_size, place->path);
    read_file(AT_FDCWD, buffer_text(&path), &errors);
    buffer_truncate(&path, 0);
    buffer_printf(&path, " %s/%s", place->path + place->mount_size, name);
    text_append_printable(&wanted, buffer_text(&path));
    /* The kernel turns any failure of a cached write into EIO. */
    char label[32];
    snprintf(label, sizeof label, ": %s", code == EIO ? "E" : strerrorname_np(code));
    const char *cause = strerror(code);
    char *rest = errors.data;
    for (char *line; wanted.size && (line = strsep(&rest, "\n"));) {
        const char *found = strstr(line, wanted.data);
        found = found ? strstr(found + wanted.size, label) : NULL;
        if (found && (found = strstr(found + 1, ": ")))
            cause = found + 2;
    }
    return refuse(code, "cannot %s: %s", what, cause);
}

int client_read_json(int folder, const char *name, json_t **value)
{
    AUTO_BUFFER text = {0};
    if (read_file(folder, name, &text) < 0)
        return system_error("read %s", name);
    json_error_t error;
    *value = json_loadb(buffer_text(&text), text.size, 0, &error);
    return *value ? 0 : refuse(EBADMSG, "cannot parse %s: %s", name, error.text);
}

const char *client_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

void client_make_tag(char tag[TAG_SIZE])
{
    uint64_t bits = time(NULL);
    getentropy(&bits, sizeof bits);
    snprintf(tag, TAG_SIZE, "%012" PRIx64, (bits ^ getpid()) & 0xffffffffffff);
}

int client_bad_option(int option, char **argv)
{
    char letter[] = {'-', (char)optopt, '\0'};
    const char *given = argv[optind - 1];
    if (option == ':')
        return report(EXIT_USAGE, "%s needs a value; see shufflefs %s --help", given, argv[0]);
    return report(EXIT_USAGE, "'%s' is not an option; see shufflefs %s --help",
                  optopt && strncmp(given, "--", 2) != 0 ? letter : given, argv[0]);
}
