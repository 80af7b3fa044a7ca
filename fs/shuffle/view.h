/* The joined reader: a range of partitions, from a roster of maps, as one run of bytes. */
#pragma once

#include "fs/shuffle/roster.h"

enum view_kind {
    VIEW_JOINED, /* the header, then the blocks, with lines ended */
    VIEW_SIZES,  /* a line for each block of the above */
    VIEW_BLOCK,  /* the header, then one block as it is */
};

struct view_request {
    enum view_kind kind;
    uint32_t first, last; /* partitions */
    struct buffer ranges; /* of maps: see roster.h */
    uint64_t map;         /* for VIEW_BLOCK */
};

struct view;

/* Either every block is there and the caller may read it, or this fails. */
int view_open(struct folder *shuffle, const struct view_request *request,
              const struct caller *caller, struct view **view);
uint64_t view_size(const struct view *view);
/* Equal for two views of the same bytes, and different for others. */
uint64_t view_stamp(const struct view *view);
/* The time of the newest commit among its maps, or 0 if it has none. */
int64_t view_modified(const struct view *view);
/* Any number of threads may read at once. */
ssize_t view_read(struct view *view, uint64_t offset, size_t size, char *into);
void view_close(struct view *view);

/* Appends the number (uint64_t) of each map that has bytes in one partition. */
int view_list_maps(struct folder *shuffle, const struct view_request *request, struct buffer *into);
/* 0 if the block can be opened by the caller. */
int view_check_block(struct map *map, const struct block *block, const struct caller *caller);
