/* Whether a file goes through the kernel's page cache. The cache gathers small reads and writes,
 * which would otherwise cost a request each; but it doubles the cost of large ones. The choice has
 * to be made at the open, so it follows what the shuffle's programs have been seen to do. It
 * affects only speed.
 *
 * Reads start direct, and their sizes can be seen. Writes start cached, since a direct 100-byte
 * write is thirty times slower; the cache hides their sizes, so those are worked out from the count
 * of write calls that Linux keeps for each thread. */
#pragma once

#include "fs/shuffle/file.h"

/* What a direct handle has been asked for. */
struct transfers {
    _Atomic enum habit *habit; /* NULL for a cached handle */
    _Atomic uint64_t count, bytes;
};

/* These set up `transfers` if the file is to be direct. */
void habits_choose_for_reading(struct folder *folder, uint64_t size, struct transfers *transfers);
/* For a file just created. Its attempt's lock is held. */
void habits_choose_for_writing(struct file *file, const struct caller *caller, int flags,
                               struct transfers *transfers);
void habits_note(struct transfers *transfers, size_t size);
