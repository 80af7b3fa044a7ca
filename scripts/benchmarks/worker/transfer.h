/* Moving the workload's bytes, in the same way for every side. Any failure ends the process. */
#pragma once

#include <fcntl.h>

#include "scripts/benchmarks/worker/workload.h"

enum { NEW_FILE = O_WRONLY | O_CREAT | O_EXCL, OLD_FILE = O_RDONLY | O_NOATIME };

struct name {
    char text[64];
};

/* A formatted name that lasts to the end of the statement. */
#define NAME(...) (format_name(__VA_ARGS__).text)
__attribute__((format(printf, 1, 2))) struct name format_name(const char *format, ...);

/* Returns the result of a system call, unless it is a failure. */
long must(long result, const char *what);
/* Zeroed memory. */
void *allocate(size_t size);
int open_file(const char *path, int flags);
void close_file(int file);
/* O_DIRECT or 0, for a file of that many blocks. A client goes round the page cache only where its
 * calls are large, since the cache is what gathers small ones. */
int direct_flag(const struct workload *work, unsigned blocks);
void write_whole_file(const char *path, const void *bytes, size_t size);
/* Makes the names in the current folder durable. */
void sync_folder(void);

/* Appends bytes `from` up to `to` of a map's output. */
void write_output(const struct workload *work, int file, unsigned map, uint64_t from, uint64_t to);
void write_block(const struct workload *work, int file, unsigned map, unsigned partition);
/* Creates `folder`, with a file for each of the map's blocks. */
void write_block_files(const struct workload *work, unsigned map, const char *folder);

/* The blocks that a reader should get next: one partition of the maps `map` to `end_map` - 1. */
struct expected {
    const struct workload *work;
    unsigned partition, map, end_map;
    uint64_t offset; /* in the block of `map` */
};

struct expected expect_block(const struct workload *work, unsigned map, unsigned partition);
struct expected expect_partition(const struct workload *work, unsigned partition);
void compare_next(struct expected *expected, const char *bytes, size_t size);
void compare_end(const struct expected *expected);

/* Touches the buffer that these read into, so that its page faults are not timed. */
void prepare_to_read(void);
void compare_file(struct expected expected, const char *path, int flags);
void compare_range(struct expected expected, int file, uint64_t from, uint64_t to);
/* Every map's output in turn, as `cat` gives it. */
void compare_standard_input(const struct workload *work);
