/* The keys that part a sorted job's ranges. Range R holds the keys from bound R - 1 on, and before
 * bound R. Bounds decide only how even the ranges are, never whether the order is right. */
#pragma once

#include "fs/job/entries/sample.h"

struct bound {
    const char *key;
    size_t size;
};

struct bounds {
    size_t count;
    struct bound *bounds;
    struct buffer bytes;
    size_t common_size; /* All the bounds start with the same bytes, and these many. */
    /* These are key_word() of what follows in each bound, and then UINT64_MAX up to a power of two,
     * of which `first_step` is half. */
    uint64_t *words;
    size_t first_step;
};

/* Makes `ranges` - 1 bounds, or none from an empty sample. It reorders the sample. */
int bounds_choose(struct bounds *bounds, struct sample *sample, size_t ranges);
/* A key that fills several ranges of the sample gets one to itself, which needs no sorting. */
bool bounds_is_one_key(const struct bounds *bounds, size_t range);
size_t bounds_find_among_tied(const struct bounds *bounds, size_t end, const char *key,
                              size_t size);
void bounds_free(struct bounds *bounds);

/* Returns the key's range. */
static inline size_t bounds_find(const struct bounds *bounds, const char *key, size_t size)
{
    size_t common = bounds->common_size;
    if (common) {
        int order = key_compare(key, MIN(size, common), bounds->bytes.data, common);
        if (order)
            return order < 0 ? 0 : bounds->count;
    }
    uint64_t word = key_word(key + common, size - common);
    size_t range = 0;
    for (size_t step = bounds->first_step; step; step /= 2)
        range += bounds->words[range + step - 1] <= word ? step : 0;
    if (range && bounds->words[range - 1] == word && key_word_is_partial(word))
        return bounds_find_among_tied(bounds, range, key, size);
    return range;
}
