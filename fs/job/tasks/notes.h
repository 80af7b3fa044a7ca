/* What a map task has learnt besides its entries. The notes are committed with the map, so a later
 * run has them too. Only the build that wrote them reads them. */
#pragma once

#include "fs/job/tasks/state.h"

/* A task that could not read its piece from a guessed start leaves this for both ends. */
#define OFFSET_UNKNOWN UINT64_MAX

struct map_notes {
    uint64_t start, end; /* For a piece of a cut file, its records lay in this range. */
    struct map_totals totals;
    struct dialect dialect; /* It is known only under --map. */
};

int notes_write(const struct map_notes *notes, const struct sample *sample, struct buffer *bytes);
/* Offers the map's sampled keys to `sample`, unless that is NULL. The caller frees the dialect. */
int notes_read(const struct job *job, size_t map, struct map_notes *notes, struct sample *sample);
