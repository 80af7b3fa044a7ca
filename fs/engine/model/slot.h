/* Putting a map in its slot and taking it out, in meta.db and in memory. */
#pragma once

#include "fs/engine/model/map.h"

/* Writes the row of a slot with no map, which keeps the digest of its last one. */
void slot_save_empty(struct shuffle *shuffle, const struct slot *slot, struct change *change);
/* Writes the rows that release a map. */
void slot_save_release(struct map *map, struct change *change);

/* These apply a change. A map must be counted in the shuffle's format before it is attached. */
void slot_attach(struct map *map);
/* With `discard`, the map's bytes are deleted once no reader has them. */
void slot_detach(struct map *map, bool discard);
/* Detaches a map whose release has been saved. */
void slot_apply_release(struct map *map);
/* The map's `removed` must have room for one more. */
void slot_remove_block(struct map *map, struct block_row block);
/* Notes that earlier answers about the shuffle may be wrong now. */
void shuffle_raise_generation(struct shuffle *shuffle);
