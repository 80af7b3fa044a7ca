/* What map, put and status share: they know shufflefs only through the files of a mount. */
#pragma once

#include <jansson.h>
#include <limits.h>

/* For a map or block that was there before the command started. */
enum { EXIT_ALREADY_THERE = 3 };

#define AUTO_JSON __attribute__((cleanup(json_decrefp))) json_t

enum place_kind { PLACE_MOUNT, PLACE_APPLICATION, PLACE_SHUFFLE, PLACE_OTHER };

/* A folder on a live mount. */
struct place {
    char path[PATH_MAX]; /* absolute */
    size_t mount_size;   /* how much of `path` is the mount point */
    enum place_kind kind;
    int folder;
};

#define AUTO_PLACE __attribute__((cleanup(place_close))) struct place
#define PLACE_CLOSED ((struct place){.folder = -1})

int place_open(struct place *place, const char *path);
/* The same, for a path that must be of one kind. */
int place_open_as(struct place *place, const char *path, enum place_kind kind);
void place_close(struct place *place);

/* As system_error("%s", what), for the file `name` under `place`; but where the daemon has noted
 * why it refused, that is the cause. */
int place_error(const struct place *place, const char *name, const char *what);

/* `name` is relative to `folder`. */
int client_read_json(int folder, const char *name, json_t **value);
/* A string member, or "". */
const char *client_text(const json_t *object, const char *key);

enum { TAG_SIZE = 17 };
/* For a name that no other writer has. Unlike mkdtemp, it leaves the mode to the umask. */
void client_make_tag(char tag[TAG_SIZE]);

/* Reports what getopt_long, given ":", could not take. Returns EXIT_USAGE. */
int client_bad_option(int option, char **argv);
