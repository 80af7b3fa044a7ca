/* Where an input's bytes come from. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct source {
    const char *name; /* for messages */
    /* As read(2), but a failure is a negative errno with its sentence. */
    ssize_t (*read)(struct source *source, void *bytes, size_t size);
    void *context; /* free for a `read` of the caller's own */
    int descriptor;
    uint64_t offset;
};

/* Reads a pipe or a file from where it stands. The caller closes the descriptor. */
struct source source_of_stream(int descriptor, const char *name);
/* Reads a file from `offset` on without moving its position, so threads can share `descriptor`. */
struct source source_of_file(int descriptor, const char *name, uint64_t offset);
/* Reads until `bytes` is full, and returns fewer than `size` only at the end. */
ssize_t source_read_fully(struct source *source, void *bytes, size_t size);
