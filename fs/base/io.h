/* Whole reads and writes. These return a negative errno, with errno set too, and leave the
 * sentence to the caller, who knows the file's name. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "fs/base/buffer.h"

int write_all(int descriptor, const void *bytes, size_t size);
/* Consumes `parts`. */
int write_all_at(int descriptor, struct iovec *parts, int count, uint64_t offset);
/* Returns how many bytes there were: fewer than `size` only at the end of the file. */
ssize_t read_all_at(int descriptor, void *bytes, size_t size, uint64_t offset);
/* Appends the file at `path`, relative to `directory` (or AT_FDCWD), to `into`. */
int read_file(int directory, const char *path, struct buffer *into);
