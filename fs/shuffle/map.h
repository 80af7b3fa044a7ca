/* A committed map. Its bytes and index never change, so readers need no lock: only a "use", which
 * keeps its data file after the map is removed. */
#pragma once

#include "fs/datafile/index.h"
#include "fs/shuffle/folder.h"

/* The last search of an index: the first block from `partition` on is at `place`. */
struct bookmark {
    _Alignas(uint64_t) uint32_t partition;
    uint32_t place;
};

struct map {
    struct object object;
    struct map_row row;   /* as it was committed or loaded: see map_row_of */
    struct datafile *log; /* while it has users */
    _Atomic int users;    /* the catalog is one, until the map or its last block is removed */

    _Atomic bool is_on_disk; /* synced since then */

    struct block *_Atomic salvaged; /* the index from meta.db, once its own could not be read */

    _Atomic bool is_cold; /* its index has not been read since the mount */
    _Atomic struct bookmark bookmark;

    /* Saved state: */
    struct buffer removed; /* uint32_t partitions, in order */
    _Atomic size_t removed_count;
    int64_t removed_bytes;

    /* Protected by the catalog's lock: */
    bool is_used, is_unsynced;
    int64_t committed_at;
    size_t announcement; /* its place in the shuffle's announcements, from 1 */
    TAILQ_ENTRY(map) in_unsynced;

    uint64_t totals_round; /* one more than the round that counted it; under the totals_lock */
};

/* Makes one, held once, that nobody can find by name yet. It takes over a reference to `log`. */
struct map *map_new(struct folder *folder, const struct map_row *row, struct datafile *log);
/* Returns it held, or NULL. `name` is for .blocks. */
struct map *map_find(struct folder *folder, uint64_t number, const char *name);
bool map_use(struct map *map);
void map_unuse(struct map *map);

/* Appends its blocks (struct block) from partition `first` to `last`, removed ones included until
 * its data is gone. If `next` is not NULL, lowers it to the first partition after those. */
int map_blocks(struct map *map, uint32_t first, uint32_t last, struct buffer *into, uint32_t *next);
/* Has the disk start on the index of a map that has not been read since the mount. It is in use. */
void map_prefetch_index(struct map *map);
/* Returns 1 if the map wrote that partition, and 0 if not. */
int map_block(struct map *map, uint32_t partition, struct block *block);
/* Its blocks that have not been removed. */
int map_live_blocks(struct map *map, struct buffer *into);
bool map_block_is_removed(struct map *map, uint32_t partition);
/* Whether a block in the range has been removed, and which. */
bool map_removed_within(struct map *map, uint32_t first, uint32_t last, uint32_t *partition);
/* The map is in use. */
int map_read_checksums(struct map *map, struct buffer *into);

/* What programs do. */
int map_remove_block(struct map *map, uint32_t partition);
int map_release(struct map *map, bool only_if_empty);

/* The catalog's change lock is held for these, and the saves go in the caller's transaction. */
struct map_row map_row_of(const struct map *map);
void map_save_absence(struct folder *shuffle, const struct slot *slot);
void map_save_release(struct map *map);
void map_detach(struct map *map);

/* Both of the catalog's locks are held for these. */
/* Counts its extension and header (+1 or -1) among those that the shuffle's maps must match. */
void map_count_format(struct folder *folder, const struct map_row *row, int change);
/* Makes it the slot's map. */
void map_attach(struct map *map, struct slot *slot);
/* Takes it from its slot. Its data goes too if `discard`. */
void map_unlink(struct map *map, struct slot *slot, bool discard);
int map_note_removed_block(struct map *map, struct block_row block);
void map_note_synced(struct map *map);
