/* Reads inputs one after the other, and hands each record to the partitioner. What it hands over
 * depends only on the inputs' bytes, never on the sizes in which they arrive. */
#pragma once

#include <sys/types.h>

#include "fs/records/header.h"
#include "fs/records/partitioner.h"

struct record_source {
    const char *name; /* for messages */
    /* As read(2), but a failure is a negative errno with its sentence. */
    ssize_t (*read)(void *context, void *bytes, size_t size);
    void *context;
};

struct record_reader {
    struct scanner scanner;
    struct header header;
    struct partitioner *partitioner;
    uint64_t records;
    char *bytes; /* `capacity` of them, and room for a newline and a scanner's window */
    size_t capacity;
};

void record_reader_init(struct record_reader *reader, const struct record_options *options,
                        struct partitioner *partitioner);
/* Reads `source` to its end. The sentence for bad input starts "NAME: line N: ". */
int record_reader_read(struct record_reader *reader, const struct record_source *source);
void record_reader_free(struct record_reader *reader);
