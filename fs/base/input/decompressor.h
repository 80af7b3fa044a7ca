/* The compression libraries behind one interface, for unpack.c. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What is left of the bytes to decompress, and of the room for the result. */
struct flow {
    char *in, *out;
    size_t in_size, out_size;
    uint64_t memory_needed; /* It is set with FLOW_TOO_LARGE. */
};

enum flow_state { FLOW_GOING, FLOW_ENDED, FLOW_DAMAGED, FLOW_TOO_LARGE, FLOW_NO_MEMORY };

/* A file may hold several streams, which gzip calls members and zstd frames. */
struct decompressor {
    const char *name;
    size_t state_size;
    /* Readies a state that is zeroed, or whose stream has ended, for a new stream. */
    enum flow_state (*start)(void *state, size_t memory_max);
    enum flow_state (*step)(void *state, struct flow *flow);
    /* Frees what the state holds. It is NULL if that is nothing. */
    void (*finish)(void *state);
};

enum { MAGIC_SIZE_MAX = 10 };

/* These give NULL for anything that is not compressed. */
const struct decompressor *decompressor_for_bytes(const char *bytes, size_t size);
const struct decompressor *decompressor_for_path(const char *path);
