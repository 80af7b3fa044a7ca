/* What libFuzzer calls, and ways to cut its input into parts. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "tests/unit/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes the bytes up to the next `separator`, or all that are left. */
static inline struct blob take_part(struct blob *input, char separator)
{
    const char *start = input->bytes, *end = memchr(start, separator, input->size);
    struct blob part = {start, end ? (size_t)(end - start) : input->size};
    size_t taken = part.size + (end != NULL);
    *input = (struct blob){start + taken, input->size - taken};
    return part;
}

/* 0 once the input has run out. */
static inline uint8_t take_byte(struct blob *input)
{
    if (!input->size)
        return 0;
    const uint8_t *start = input->bytes;
    *input = (struct blob){start + 1, input->size - 1};
    return *start;
}
