/* Whether a file goes through the kernel's page cache. The cache gathers small reads and writes,
 * which would otherwise cost a request each; but it doubles the cost of large ones. The choice has
 * to be made at the open, so it follows what the shuffle's programs have been seen to do. It
 * affects only speed.
 *
 * Going round the cache makes a 100-byte call thirty times slower, so it needs evidence. The cache
 * hides the sizes of calls; they are worked out from the counts that Linux keeps for each thread.
 * A direct file that then gets small calls ends the habit for good. */
#pragma once

#include "fs/shuffle/file.h"

/* What a handle has been asked for. */
struct transfers {
    _Atomic enum habit *habit; /* that it follows or tests; NULL if neither */
    bool is_direct;
    pid_t thread; /* of a cached reader, and its count of calls at the open */
    uint64_t calls;
    _Atomic uint64_t count, bytes;
};

void habits_choose_for_reading(struct folder *folder, uint64_t size, const struct caller *caller,
                               struct transfers *transfers);
/* For a file just created. Its attempt's lock is held. */
void habits_choose_for_writing(struct file *file, const struct caller *caller, int flags,
                               struct transfers *transfers);
void habits_note(struct transfers *transfers, size_t size);
