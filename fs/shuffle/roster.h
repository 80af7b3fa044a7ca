/* The maps that a view is made of: all of a shuffle's, or a chosen set. Either every one of them
 * has committed, or there is no roster. */
#pragma once

#include "fs/shuffle/map.h"

struct map_range {
    uint64_t first, last;
};

struct roster {
    _Atomic int references;
    struct buffer ranges;
    int64_t maps;     /* the shuffle's setting when the ranges were checked, which may yet change */
    uint64_t stamp;   /* equal for the same maps */
    int64_t modified; /* the time of its newest commit */
    bool has_removals; /* of blocks, when it was made; the next removal ends its keeping */
    _Atomic uint32_t first_asked; /* one more than the first partition that was read from it */
    size_t count;
    struct member {
        struct map *map; /* held */
        bool is_used;    /* false if all its blocks were removed */
    } members[];
};

/* `ranges` holds struct map_range, ascending; with none, all the maps are meant. -EAGAIN or
 * -ENODATA if one is missing. */
int roster_check(struct folder *shuffle, const struct buffer *ranges);
int roster_take(struct folder *shuffle, const struct buffer *ranges, struct roster **roster);
/* A roster of one map, which is in the set. */
int roster_take_one(struct folder *shuffle, const struct buffer *ranges, uint64_t map,
                    struct roster **roster);
void roster_drop(struct roster *roster);
/* The catalog's lock is held. Lets go of the roster that the shuffle keeps. */
void roster_forget(struct folder *shuffle);
