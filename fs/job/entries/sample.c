#include "fs/job/entries/sample.h"

enum { SAMPLE_BYTES_MAX = 1 << 20 };

static void thin_out(struct sample *sample)
{
    struct sampled_key *keys = sample->keys.items;
    size_t count = sample->keys.count, kept = 0, size = 0;
    uint64_t total = 0, weight = 0;
    for (size_t i = 0; i < count; i++)
        total += keys[i].weight;
    sample->stride = MAX(2 * sample->stride, 2 * total / MAX(count, 1));
    for (size_t i = 0; i < count; i++) {
        weight += keys[i].weight;
        if (weight < sample->stride)
            continue;
        memmove(sample->bytes.data + size, sample->bytes.data + keys[i].offset, keys[i].size);
        keys[kept] = (struct sampled_key){.weight = weight, .offset = size, .size = keys[i].size};
        size += keys[kept++].size;
        weight = 0;
    }
    sample->pending = weight;
    sample->keys.count = kept;
    buffer_truncate(&sample->bytes, size);
}

int sample_take(struct sample *sample, const char *key, size_t size)
{
    struct sampled_key taken = {.weight = sample->pending,
                                .offset = sample->bytes.size,
                                .size = MIN(size, (size_t)SAMPLE_KEY_MAX)};
    sample->pending = 0;
    if (buffer_append(&sample->bytes, key, taken.size) < 0 || vector_push(&sample->keys, taken) < 0)
        return -ENOMEM;
    if (sample->keys.count > sample->count_max || sample->bytes.size > SAMPLE_BYTES_MAX)
        thin_out(sample);
    return 0;
}

void sample_free(struct sample *sample)
{
    vector_free(&sample->keys);
    buffer_free(&sample->bytes);
}
