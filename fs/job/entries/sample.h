/* A sample of keys, evenly spread over the bytes that they were offered with. It depends only on
 * the sequence of offers. When full, it drops every other key and takes half as many after. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/vector.h"
#include "fs/job/entries/entry.h"

/* Longer keys are cut, which still leaves them fit to be bounds. */
enum { SAMPLE_KEY_MAX = 4 << 10 };

struct sampled_key {
    uint64_t weight; /* It stands for this many bytes. */
    uint32_t offset, size;
};

struct sample {
    size_t count_max;
    uint64_t stride, pending; /* A key is taken once the weight offered reaches the stride. */
    VECTOR_OF(struct sampled_key) keys;
    struct buffer bytes;
};

int sample_take(struct sample *sample, const char *key, size_t size);
void sample_free(struct sample *sample);

static inline int sample_offer(struct sample *sample, const char *key, size_t size, uint64_t weight)
{
    sample->pending += weight;
    return sample->pending < sample->stride ? 0 : sample_take(sample, key, size);
}
