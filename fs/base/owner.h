/* Whose a file or folder is, and whether a caller may use it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct owner {
    int64_t uid, gid, mode, modified;
};

/* A caller is whoever is asking. The kernel checks modes along a path, and the rest is checked with
 * this. A zeroed one may do anything. */
struct caller {
    uid_t uid;
    gid_t gid;
    bool checked; /* It is false if only the mounting user can get here. */
    bool (*in_group)(const struct caller *caller, gid_t group);
    void *context;
    pid_t thread; /* It is 0 if it is not known. */
    mode_t umask; /* The kernel leaves it to us, so the mode that a program asks for can be seen. */
};

/* Whether the caller has all the rights of that user. */
bool caller_is(const struct caller *caller, uid_t user);
/* `access` is a set of R_OK, W_OK and X_OK. */
bool caller_may(const struct caller *caller, const struct owner *owner, int access);
/* Whether the caller could delete everything that is directly in a folder. */
bool caller_may_empty(const struct caller *caller, const struct owner *owner);
/* Gives the owner of something that the caller makes in a folder. */
struct owner caller_owner(const struct caller *caller, const struct owner *folder, mode_t mode);
