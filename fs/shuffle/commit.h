/* Commit all partitions. In order, and each step only after the one before has succeeded:
 *
 *   1. check the attempt's files, and claim the map, so that rivals wait
 *   2. append the index to the log, and sync the log and its name
 *   3. write the map's row, and sync that: this is the moment of the commit
 *   4. show the map to readers
 *
 * With durability=process the syncs are left to the janitor, and the row says so. */
#pragma once

#include "fs/shuffle/attempt.h"

/* `name` is what the attempt is being renamed to, or NULL. In .blocks it names the block. */
int commit_all_partitions(struct attempt *attempt, const char *name);

/* A commit that failed in step 3 may have left its row. Takes that back, durably; until this has
 * succeeded the attempt's log must stay as it is. The attempt's lock is held. */
int commit_retract(struct attempt *attempt);
