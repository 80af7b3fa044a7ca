/* A segment is one block as it lies in a view. A view can have millions, so they are found a
 * section at a time, and an open view holds only the section that is being read. */
#pragma once

#include "fs/engine/model/map_set.h"

enum { SECTION_SEGMENTS_MAX = 2048 };

struct segment {
    uint64_t end;  /* This is its end in the view, which the caller works out. */
    size_t member; /* This is an index into the set's maps. */
    struct block block;
};

typedef VECTOR_OF(struct segment) segment_vector;

/* A section is some partitions of all a set's maps; or, if they are many, one partition of
 * a group. */
struct section {
    uint64_t end;         /* This is its end in the view. */
    uint32_t first, last; /* These are partitions. */
    size_t first_member;
};

/* Makes `into` the section's blocks that are not empty, in order of partition and then of map. */
int segments_find(struct map_set *set, const struct section *section, segment_vector *into);
/* Gives the first partition after `last` that has a block, or UINT32_MAX. */
int segments_next_partition(struct map_set *set, uint32_t last, uint32_t *next);
