/* What folders, attempts, their files and maps have in common: a number to find them by, a count
 * of references, a name, a parent and an owner. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "fs/base/buffer.h"
#include "fs/base/containers.h"
#include "meta/meta.h"

/* The kinds of folder are stored. */
enum object_kind {
    OBJECT_ROOT,
    OBJECT_APP,
    OBJECT_SHUFFLE,
    OBJECT_EXECUTOR,
    OBJECT_BLOCKS,
    OBJECT_ATTEMPT,
    OBJECT_MAP,
    OBJECT_FILE,
};

/* Ids last for one mount, and are never used twice in it. The root's is 0, other folders' are even,
 * attempts' and maps' odd, and files' start here. */
#define FIRST_FILE_ID (UINT64_C(1) << 63)
#define LAST_FOLDER_ID ((UINT64_C(1) << 38) - 1)

struct object {
    _Atomic uint64_t id;
    enum object_kind kind;
    _Atomic int references;
    _Atomic bool gone; /* removed, committed or aborted; it lives on while it is held */
    struct catalog *catalog;
    struct object *parent; /* held */
    void (*destroy)(struct object *object);
    /* A file's are protected by its attempt's lock. Other names never change, and other owners
     * are saved state: see catalog.h. */
    char *name;
    struct owner owner;
    _Atomic int64_t cached_until; /* the kernel may trust names of blocks below it until then */
    RB_ENTRY(object) by_id, by_name;
};

RB_HEAD(object_ids, object);
RB_HEAD(object_names, object);
RB_PROTOTYPE(object_names, object, by_name, unused)

struct registry {
    pthread_mutex_t lock; /* protects the rest; no other lock is taken under it */
    struct object_ids objects;
    uint64_t last_id, last_file_id;
};

#define AUTO_DROP __attribute__((cleanup(object_cleanup)))

/* Allocates `size` zeroed bytes that start with an object, held once. `parent` is NULL for the
 * root. NULL if out of memory. */
void *object_new(struct catalog *catalog, struct object *parent, enum object_kind kind, size_t size,
                 const char *name, struct owner owner);
/* These take any struct that starts with an object. Dropping takes only leaf locks. */
void *object_hold(void *object);
void object_drop(void *object);
void object_cleanup(void *pointer);

/* Returns it held, or NULL. */
struct object *object_find(struct catalog *catalog, uint64_t id);
struct object *object_named(struct object_names *names, const char *name);
/* Gives `heir` the id of `object`, so that what the kernel knew as one is now the other. */
void object_swap_ids(struct object *object, struct object *heir);
void object_renew_id(struct object *object);

/* False if it, or anything above it, is gone. */
bool object_alive(const void *object);
/* 0, or what a user should get for it: ESTALE has the kernel look the name up again. */
int object_check(const void *object);
int object_id_error(uint64_t id);
/* Appends its path from the mount's root: nothing for the root. Not for files. */
void object_path(const struct object *object, struct buffer *into);

/* Who is asking. The kernel checks modes along a path; the rest is checked with this. */
struct caller {
    uid_t uid;
    gid_t gid;
    bool checked; /* false if only the mounting user can get here */
    bool (*in_group)(const struct caller *caller, gid_t group);
    void *context;
    pid_t thread; /* or 0 */
    mode_t umask; /* the kernel leaves it to us, so the mode that a program asks for can be seen */
};

/* `access` is a set of R_OK, W_OK and X_OK. */
bool caller_may(const struct caller *caller, const struct owner *owner, int access);
/* Whether the caller could delete everything that is directly in a folder. */
bool caller_may_empty(const struct caller *caller, const struct owner *owner);
/* The owner of something that the caller makes in a folder. */
struct owner caller_owner(const struct caller *caller, const struct owner *folder, mode_t mode);
