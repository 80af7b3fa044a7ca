#include "fs/job/entries/merger.h"

static inline bool goes_before(const struct merger *merger, const struct merger_input *left,
                               const struct merger_input *right)
{
    if (left->word != right->word)
        return left->word < right->word;
    int order = 0;
    if (left->entry.key_size > KEY_WORD_BYTES)
        order = key_compare(left->entry.key, left->entry.key_size, right->entry.key,
                            right->entry.key_size);
    if (!order)
        return left < right;
    return (order < 0) != merger->descending;
}

static void sift_down(struct merger *merger, size_t place)
{
    struct merger_input **heap = merger->heap, *input = heap[place];
    for (size_t child; (child = 2 * place + 1) < merger->count; place = child) {
        child += child + 1 < merger->count && goes_before(merger, heap[child + 1], heap[child]);
        if (goes_before(merger, input, heap[child]))
            break;
        heap[place] = heap[child];
    }
    heap[place] = input;
}

static int advance(const struct merger *merger, struct merger_input *input)
{
    int result = entry_stream_next(&input->stream, &input->entry);
    if (result > 0)
        input->word = sort_word(input->entry.key, input->entry.key_size, merger->descending);
    return result;
}

int merger_open(struct merger *merger, int file, const struct sorted_run *runs, size_t count,
                char *memory, size_t memory_size, bool descending)
{
    merger->count = 0;
    merger->descending = descending;
    merger->has_given = false;
    for (size_t i = 0; i < count; i++) {
        struct merger_input *input = &merger->inputs[i];
        size_t share = memory_size / count;
        input->stream =
            entry_stream_of(file, runs[i].start, runs[i].end, memory + i * share, share);
        int result = advance(merger, input);
        if (result < 0)
            return result;
        if (result)
            merger->heap[merger->count++] = input;
    }
    for (size_t place = merger->count / 2; place--;)
        sift_down(merger, place);
    return 0;
}

int merger_next(struct merger *merger, struct entry *entry)
{
    /* The entry that was given last had to stay in its buffer until now. */
    if (merger->has_given) {
        int result = advance(merger, merger->heap[0]);
        if (result < 0)
            return result;
        if (!result)
            merger->heap[0] = merger->heap[--merger->count];
        sift_down(merger, 0);
    }
    merger->has_given = merger->count > 0;
    if (merger->has_given)
        *entry = merger->heap[0]->entry;
    return merger->has_given;
}
