/* Checkpoints of an attempt, and going back to the last one. A checkpoint saves a "slice": only
 * what has changed since the one before. A rollback replays all the slices. */
#pragma once

#include "fs/engine/write/attempt.h"

/* After a restart, learns how much of the data file the checkpoints keep, and frees the rest. */
int checkpoints_restore(struct attempt *attempt);
/* After a restart, brings back the names and sizes of the files. The draft's lock is held. */
void checkpoints_recall_files(struct attempt *attempt);
/* Gives -EIO if the last checkpoint is damaged. */
int checkpoints_verify(struct attempt *attempt);
