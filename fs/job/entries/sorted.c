/* The memory is laid out as | entries | items ... spare items | spill buffer |. While entries are
 * read in, their items grow down from the top, and are turned round before the sort. For a merge it
 * is | a buffer for each run | the last key | spill buffer |. */
#include "fs/job/entries/sorted.h"

#include "fs/base/io.h"
#include "fs/job/entries/outlet.h"

enum { SPILL_BUFFER_SIZE = 256 << 10, ITEM_ALIGNMENT = 64 };

/* The entries that are in memory. */
struct load {
    struct entry_stream input;
    size_t size, indexed; /* Of `size` bytes, the first `indexed` have their items. */
    size_t count;
};

size_t sorted_memory_needed(size_t largest_entry)
{
    return 3 * (largest_entry + STREAM_READ_MIN) + SPILL_BUFFER_SIZE;
}

static size_t work_size(const struct sorted *sorted)
{
    return (sorted->options.memory_size - SPILL_BUFFER_SIZE) / ITEM_ALIGNMENT * ITEM_ALIGNMENT;
}

/* How many more bytes can be read, with room left for their items even if all entries are empty. */
static size_t readable_size(const struct load *load, size_t room)
{
    size_t used = load->size + load->count * 2 * sizeof(struct sort_item) + 4 * ITEM_ALIGNMENT;
    return used < room ? (room - used) / (1 + 2 * sizeof(struct sort_item) / ENTRY_SHORT_HEADER)
                       : 0;
}

/* Reads entries until the file ends or the memory is full, and sorts them. */
static int load_and_sort(struct sorted *sorted, struct load *load)
{
    char *entries = sorted->options.memory;
    const bool descending = sorted->options.descending;
    size_t room = work_size(sorted);
    struct sort_item *top = (struct sort_item *)(void *)(entries + room);
    while (load->input.offset < load->input.end) {
        size_t wanted = readable_size(load, room);
        if (wanted < STREAM_READ_MIN / 8 && load->count)
            break;
        ssize_t got = entry_stream_read(&load->input, entries + load->size, wanted);
        if (got < 0)
            return got;
        load->size += got;
        const char *at = entries + load->indexed, *limit = entries + load->size;
        struct sort_item *item = top - load->count;
        struct entry entry;
        for (size_t size; (size = entry_read_whole(at, limit, &entry)); at += size)
            *--item = (struct sort_item){.word = sort_word(entry.key, entry.key_size, descending),
                                         .offset = at - entries};
        load->indexed = at - entries;
        load->count = top - item;
    }
    struct sort_item *items = (void *)(entries + roundup(load->size + ENTRY_SLACK, ITEM_ALIGNMENT));
    for (size_t i = 0; i < load->count; i++)
        items[i] = *(top - 1 - i);
    sort_items(entries, items, top - load->count, load->count, descending);
    sorted->next = items;
    sorted->end = items + load->count;
    return 0;
}

static int write_spill(void *context, const char *bytes, size_t size)
{
    struct sorted *sorted = context;
    if (write_all(sorted->spill, bytes, size) < 0)
        return system_error("write a partition that is too large for the memory");
    sorted->spill_size += size;
    return sorted->options.may_go_on(sorted->options.context);
}

/* Writes all that `sorted` gives as one more run. */
static int spill_run(struct sorted *sorted, struct sorted_run *run)
{
    struct outlet outlet = {.bytes = sorted->options.memory + work_size(sorted),
                            .capacity = SPILL_BUFFER_SIZE - ENTRY_SLACK,
                            .drain = write_spill,
                            .context = sorted};
    run->start = sorted->spill_size;
    struct sorted_entry next;
    int result;
    while ((result = sorted_next(sorted, &next)) > 0)
        if ((result = outlet_add_entry(&outlet, &next.entry)) < 0)
            break;
    if (!result)
        result = outlet_flush(&outlet);
    run->end = sorted->spill_size;
    return result;
}

static int spill_all(struct sorted *sorted, struct load *load)
{
    sorted->spill = sorted->options.open_spill(sorted->options.context);
    if (sorted->spill < 0)
        return sorted->spill;
    for (;;) {
        struct sorted_run run;
        int result = spill_run(sorted, &run);
        if (!result)
            result = vector_push(&sorted->runs, run);
        if (result < 0 || (load->input.offset == load->input.end && load->indexed == load->size))
            return result;
        if (load->input.offset == load->input.end)
            return entry_stream_read(&load->input, NULL, 0);
        char *entries = sorted->options.memory;
        memmove(entries, entries + load->indexed, load->size - load->indexed);
        *load = (struct load){.input = load->input, .size = load->size - load->indexed};
        if ((result = load_and_sort(sorted, load)) < 0)
            return result;
    }
}

static size_t merge_size(const struct sorted *sorted)
{
    return work_size(sorted) - sorted->options.largest_entry;
}

static int start_merge(struct sorted *sorted, int file, const struct sorted_run *runs, size_t count)
{
    sorted->is_merging = true;
    sorted->last_key = sorted->options.memory + merge_size(sorted);
    sorted->last_key_size = SIZE_MAX;
    return merger_open(&sorted->merger, file, runs, count, sorted->options.memory,
                       merge_size(sorted), sorted->options.descending);
}

/* Merges neighbouring runs, which keeps the sort stable, until one merge can take them all. */
static int merge_runs(struct sorted *sorted)
{
    struct sorted_run *runs = sorted->runs.items;
    size_t count = sorted->runs.count;
    size_t fan_in = MIN(merge_size(sorted) / (sorted->options.largest_entry + STREAM_READ_MIN),
                        (size_t)MERGER_RUNS_MAX);
    for (size_t first = 0; count > fan_in; first++) {
        if (count - first < 2)
            first = 0;
        size_t merged = MIN(MIN(fan_in, count - first), count - fan_in + 1);
        int result = start_merge(sorted, sorted->spill, runs + first, merged);
        if (!result)
            result = spill_run(sorted, runs + first);
        if (result < 0)
            return result;
        memmove(runs + first + 1, runs + first + merged, (count - first - merged) * sizeof *runs);
        count -= merged - 1;
    }
    return start_merge(sorted, sorted->spill, runs, count);
}

int sorted_open(struct sorted *sorted, const struct sorted_options *options, int file,
                uint64_t size, bool is_one_key)
{
    sorted->options = *options;
    sorted->next = sorted->end = NULL;
    sorted->is_merging = false;
    sorted->spill_size = 0;
    sorted->runs.untyped = (struct untyped_vector){0};
    if (is_one_key)
        return start_merge(sorted, file, &(struct sorted_run){.end = size}, 1);
    struct load load = {.input = {.file = file, .end = size}};
    int result = load_and_sort(sorted, &load);
    if (result < 0 || load.indexed == size)
        return result;
    result = spill_all(sorted, &load);
    return result < 0 ? result : merge_runs(sorted);
}

int sorted_next_merged(struct sorted *sorted, struct sorted_entry *next)
{
    struct entry *entry = &next->entry;
    int result = merger_next(&sorted->merger, entry);
    next->repeats = false;
    if (result <= 0 || !sorted->options.finds_repeats)
        return result;
    next->repeats = entry->key_size == sorted->last_key_size &&
                    !memcmp(entry->key, sorted->last_key, entry->key_size);
    if (!next->repeats) {
        memcpy(sorted->last_key, entry->key, entry->key_size);
        sorted->last_key_size = entry->key_size;
    }
    return 1;
}

void sorted_close(struct sorted *sorted)
{
    vector_free(&sorted->runs);
}
