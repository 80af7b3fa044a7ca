#include "fs/job/entries/bounds.h"

#include <stdlib.h>

static int compare_sampled(const void *left, const void *right, void *bytes)
{
    const struct sampled_key *a = left, *b = right;
    return key_compare((char *)bytes + a->offset, a->size, (char *)bytes + b->offset, b->size);
}

static bool is_same(const struct bound *left, const struct bound *right)
{
    return !key_compare(left->key, left->size, right->key, right->size);
}

/* Points each bound at the key of the sample at which its share of the weight ends. */
static void pick_quantiles(struct bounds *bounds, const struct sample *sample)
{
    const struct sampled_key *keys = sample->keys.items;
    size_t count = sample->keys.count, picked = 0;
    unsigned __int128 total = 0, below = 0;
    for (size_t i = 0; i < count; i++)
        total += keys[i].weight;
    for (size_t i = 0; i < bounds->count; i++) {
        while (picked + 1 < count &&
               below + keys[picked].weight <= total * (i + 1) / (bounds->count + 1))
            below += keys[picked++].weight;
        bounds->bounds[i] =
            (struct bound){sample->bytes.data + keys[picked].offset, keys[picked].size};
    }
}

/* Copies each different key once, with a NUL after it. A bound that repeats the one before takes
 * that NUL too, which makes it the least key above that one. */
static int copy_keys(struct bounds *bounds, const struct sample *sample)
{
    size_t room = sample->bytes.size + bounds->count + ENTRY_SLACK;
    char *next = buffer_extend(&bounds->bytes, room);
    if (!next)
        return out_of_memory();
    memset(next, 0, room);
    struct bound copy = {0};
    for (size_t i = 0; i < bounds->count; i++) {
        struct bound *bound = &bounds->bounds[i];
        if (i && is_same(bound, &copy)) {
            *bound = (struct bound){copy.key, copy.size + 1};
            continue;
        }
        *bound = copy = (struct bound){memcpy(next, bound->key, bound->size), bound->size};
        next += copy.size + 1;
    }
    return 0;
}

static int make_words(struct bounds *bounds)
{
    const struct bound *first = bounds->bounds, *last = first + bounds->count - 1;
    bounds->common_size = key_common_size(first->key, last->key, MIN(first->size, last->size));
    /* A few common bytes cost less in the word than in a comparison of their own. */
    if (bounds->common_size < 3)
        bounds->common_size = 0;
    for (bounds->first_step = 1; 2 * bounds->first_step <= bounds->count;)
        bounds->first_step *= 2;
    bounds->words = malloc(2 * bounds->first_step * sizeof *bounds->words);
    if (!bounds->words)
        return out_of_memory();
    memset(bounds->words, 0xff, 2 * bounds->first_step * sizeof *bounds->words);
    for (size_t i = 0; i < bounds->count; i++)
        bounds->words[i] =
            key_word(first[i].key + bounds->common_size, first[i].size - bounds->common_size);
    return 0;
}

int bounds_choose(struct bounds *bounds, struct sample *sample, size_t ranges)
{
    *bounds = (struct bounds){0};
    if (!sample->keys.count || ranges < 2)
        return 0;
    qsort_r(sample->keys.items, sample->keys.count, sizeof(struct sampled_key), compare_sampled,
            sample->bytes.data);
    bounds->bounds = calloc(ranges - 1, sizeof *bounds->bounds);
    if (!bounds->bounds)
        return out_of_memory();
    bounds->count = ranges - 1;
    pick_quantiles(bounds, sample);
    int result = copy_keys(bounds, sample);
    return result < 0 ? result : make_words(bounds);
}

bool bounds_is_one_key(const struct bounds *bounds, size_t range)
{
    if (!range || range >= bounds->count)
        return false;
    const struct bound *low = &bounds->bounds[range - 1], *high = low + 1;
    return high->key == low->key && high->size == low->size + 1;
}

/* The key has the word of bound `end` - 1, and is below all later bounds. */
size_t bounds_find_among_tied(const struct bounds *bounds, size_t end, const char *key, size_t size)
{
    size_t low = 0, common = bounds->common_size;
    for (size_t step = bounds->first_step; step; step /= 2)
        low += bounds->words[low + step - 1] < bounds->words[end - 1] ? step : 0;
    while (low < end) {
        size_t middle = (low + end) / 2;
        const struct bound *bound = &bounds->bounds[middle];
        if (key_compare(bound->key + common, bound->size - common, key + common, size - common) <=
            0)
            low = middle + 1;
        else
            end = middle;
    }
    return low;
}

void bounds_free(struct bounds *bounds)
{
    free(bounds->bounds);
    free(bounds->words);
    buffer_free(&bounds->bytes);
    *bounds = (struct bounds){0};
}
