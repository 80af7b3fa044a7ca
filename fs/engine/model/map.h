/* A committed map: an output in a shuffle, whose blocks can be removed one by one. */
#pragma once

#include "fs/engine/model/output.h"
#include "fs/engine/model/shuffle.h"

struct removed_block {
    uint32_t partition;
};

struct map {
    struct output output;
    struct slot *slot;

    /* These are saved state. */
    VECTOR_OF(struct removed_block) removed; /* They are in order. */
    int64_t removed_bytes;
    _Atomic bool has_removals; /* It can be read without a lock. */

    /* Format 1 did not record its line end. This is what a look at its blocks found, plus one. */
    _Atomic int found_newline;
    uint64_t totals_round; /* This is the last round of the shuffle's totals that counted it. */
};

/* Takes over `source`, as output_new does. */
struct map *map_new(struct shuffle *shuffle, struct slot *slot, const struct map_row *row,
                    struct block_source *source);

static inline struct shuffle *shuffle_of_map(const struct map *map)
{
    return (struct shuffle *)map->output.object.parent;
}

/* Appends the blocks in a range of partitions, as output_find_blocks does. */
int map_find_blocks(struct map *map, uint32_t first, uint32_t last, uint32_t *next,
                    block_vector *into);
/* Lists the blocks that have not been removed. */
int map_live_blocks(struct map *map, block_vector *into);
/* Whether a block in the range has been removed; if so, sets `partition` to the first. */
bool map_has_removed(struct map *map, uint32_t first, uint32_t last, uint32_t *partition);
/* Whether the caller could read a file of the map that has this mode. */
bool map_lets_read(struct map *map, mode_t mode, const struct caller *caller);
/* Gives the line end of a pinned map of CSV or TSV. */
enum newline map_newline(struct map *map);
/* What the map holds now. Its state must be readable. */
struct usage map_usage(const struct map *map);
