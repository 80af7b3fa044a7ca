#include "fs/job/entries/sorter.h"

enum { INSERTION_MAX = 24, DIGIT_BITS_MAX = 12, PREFETCH_DISTANCE = 8 };

struct sort {
    const char *entries;
    struct sort_item *spare;
    uint64_t inversion; /* all ones for a descending sort */
};

static void insertion_sort(struct sort_item *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (items[i - 1].word <= items[i].word)
            continue;
        struct sort_item item = items[i];
        size_t place = i;
        do
            items[place] = items[place - 1];
        while (--place && items[place - 1].word > item.word);
        items[place] = item;
    }
}

static unsigned bit_width(uint64_t number)
{
    return 64 - __builtin_clzll(number);
}

/* Each level takes its digit from the top of the range that the words really span, so bits that all
 * of them share cost nothing. A level uses at least five bits, which bounds the recursion. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_by_word(struct sort_item *items, struct sort_item *spare, size_t count)
{
    if (count <= INSERTION_MAX) {
        insertion_sort(items, count);
        return;
    }
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = MIN(low, items[i].word);
        high = MAX(high, items[i].word);
    }
    if (low == high)
        return;
    unsigned bits = MIN(bit_width(count) + 1, (unsigned)DIGIT_BITS_MAX);
    unsigned shift = MAX(bit_width(high - low), bits) - bits;
    size_t digits = ((high - low) >> shift) + 1;
    uint32_t places[digits], largest = 0;
    memset(places, 0, sizeof places);
    for (size_t i = 0; i < count; i++) {
        spare[i] = items[i];
        places[(items[i].word - low) >> shift]++;
    }
    for (size_t digit = 0, start = 0; digit < digits; digit++) {
        uint32_t size = places[digit];
        places[digit] = start;
        start += size;
        largest = MAX(largest, size);
    }
    for (size_t i = 0; i < count; i++)
        items[places[(spare[i].word - low) >> shift]++] = spare[i];

    /* Neighbouring small groups share one insertion sort. */
    size_t sorted = 0;
    for (size_t digit = 0, start = 0; largest > INSERTION_MAX && digit < digits;
         start = places[digit++]) {
        if (places[digit] - start <= INSERTION_MAX)
            continue;
        insertion_sort(items + sorted, start - sorted);
        sort_by_word(items + start, spare, places[digit] - start);
        sorted = places[digit];
    }
    insertion_sort(items + sorted, count - sorted);
}

static inline struct entry entry_of(const struct sort *sort, const struct sort_item *item)
{
    struct entry entry;
    entry_read(sort->entries + item->offset, &entry);
    return entry;
}

/* Gives the items, whose keys agree in their first `depth` bytes, the words that follow all the
 * bytes in which they agree. Returns the depth of those words. */
static size_t load_next_words(const struct sort *sort, struct sort_item *items, size_t count,
                              size_t depth)
{
    struct entry first = entry_of(sort, items);
    size_t common = first.key_size - depth;
    for (size_t i = 1; i < count && common; i++) {
        struct entry other = entry_of(sort, &items[i]);
        common = key_common_size(first.key + depth, other.key + depth,
                                 MIN(common, other.key_size - depth));
    }
    depth += common;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(sort->entries + items[i + PREFETCH_DISTANCE].offset);
        struct entry entry = entry_of(sort, &items[i]);
        items[i].word = key_word(entry.key + depth, entry.key_size - depth) ^ sort->inversion;
    }
    return depth;
}

/* The items hold their words at `depth`. Ties are sorted by their next words: a tie of more than
 * half the items by the loop, and the others by recursion, which is therefore shallow. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_from_depth(const struct sort *sort, struct sort_item *items, size_t count,
                            size_t depth)
{
    while (count) {
        sort_by_word(items, sort->spare, count);
        size_t large_start = 0, large_count = 0;
        for (size_t start = 0, end; start < count; start = end) {
            uint64_t word = items[start].word;
            bool is_partial = key_word_is_partial(word ^ sort->inversion);
            for (end = start + 1; end < count && items[end].word == word; end++)
                items[end].repeats = !is_partial;
            size_t tied = end - start;
            if (tied == 1 || !is_partial)
                continue;
            if (tied > count / 2) {
                large_start = start;
                large_count = tied;
                continue;
            }
            sort_from_depth(sort, items + start, tied,
                            load_next_words(sort, items + start, tied, depth + KEY_WORD_BYTES));
        }
        items += large_start;
        count = large_count;
        if (count)
            depth = load_next_words(sort, items, count, depth + KEY_WORD_BYTES);
    }
}

void sort_items(const char *entries, struct sort_item *items, struct sort_item *spare, size_t count,
                bool descending)
{
    struct sort sort = {.entries = entries, .spare = spare, .inversion = -(uint64_t)descending};
    sort_from_depth(&sort, items, count, 0);
}
