/* A stable radix sort of the entries that lie in one piece of memory. */
#pragma once

#include "fs/job/entries/entry.h"

struct sort_item {
    uint64_t word;    /* At first this is sort_word() of the entry's key. */
    uint32_t offset;  /* The entry lies here. */
    uint32_t repeats; /* The sort changes this from 0 to 1 if the key equals the one before. */
};

/* `spare` has room for `count` items too. */
void sort_items(const char *entries, struct sort_item *items, struct sort_item *spare, size_t count,
                bool descending);
