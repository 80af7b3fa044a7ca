#include "fs/base/owner.h"

#include <sys/stat.h>
#include <unistd.h>

#include "fs/base/clock.h"

bool caller_is(const struct caller *caller, uid_t user)
{
    return !caller->checked || caller->uid == 0 || caller->uid == user;
}

bool caller_may(const struct caller *caller, const struct owner *owner, int access)
{
    if (caller_is(caller, 0))
        return true;
    int64_t mode = owner->mode;
    /* Finding the caller's groups is slow, so it is done only if they would make a difference. */
    bool group_matters = (mode ^ mode >> 3) & access;
    if (caller->uid == owner->uid)
        mode >>= 6;
    else if (group_matters && (caller->gid == owner->gid || caller->in_group(caller, owner->gid)))
        mode >>= 3;
    return (mode & access) == access;
}

bool caller_may_empty(const struct caller *caller, const struct owner *owner)
{
    return caller_is(caller, owner->uid) ||
           (!(owner->mode & S_ISVTX) && caller_may(caller, owner, W_OK | X_OK));
}

struct owner caller_owner(const struct caller *caller, const struct owner *folder, mode_t mode)
{
    bool inherits = folder->mode & S_ISGID;
    return (struct owner){.uid = caller->uid,
                          .gid = inherits ? folder->gid : caller->gid,
                          .mode = (mode & ~caller->umask & ALLPERMS) |
                                  (inherits && S_ISDIR(mode) ? S_ISGID : 0),
                          .modified = clock_file_time()};
}
