/* Slices: checkpoints of an attempt, and going back to the last one. A checkpoint saves only what
 * changed since the one before; a rollback replays them all. */
#pragma once

#include "fs/shuffle/attempt.h"

int slice_checkpoint(struct attempt *attempt);
int slice_rollback(struct attempt *attempt);
/* After a restart, brings back the names and sizes of its files, for whoever first looks. The
 * attempt's lock is held. */
void slice_recall(struct attempt *attempt);
/* For fsck: -EIO if its checkpoint is damaged. */
int slice_verify(struct attempt *attempt);
/* After a restart: learns how much of the log its checkpoints keep, and gives back the rest. */
int slice_restore(struct attempt *attempt);
