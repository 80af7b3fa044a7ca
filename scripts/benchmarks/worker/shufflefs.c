/* A shuffle on a shufflefs mount, through the calls of docs/filesystem.md and no others. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "scripts/benchmarks/worker/steps.h"
#include "scripts/benchmarks/worker/transfer.h"

#define ATTEMPT "%u.try"

enum { INDEX_LINE_MAX = 32 };

static void create_verb(const char *path)
{
    close_file(open_file(path, O_WRONLY | O_CREAT));
}

static void configure(const struct workload *work)
{
    struct name config = format_name("maps=%u\npartitions=%u\n", work->maps, work->partitions);
    write_whole_file(".config", config.text, strlen(config.text));
}

/* Writes `number` and `separator` to end at `end`, and returns their start. With sprintf the text
 * of a 1 KiB block's index line would take as long as copying the block. */
static char *prepend_number(char *end, uint64_t number, char separator)
{
    *--end = separator;
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

static void commit_with_index(const struct workload *work, unsigned map)
{
    size_t room = (size_t)INDEX_LINE_MAX * work->partitions;
    AUTO_FREE char *buffer = allocate(room);
    char *text = buffer + room;
    for (unsigned partition = work->partitions; partition-- > 0;) {
        text = prepend_number(text, block_size(work, map, partition), '\n');
        text = prepend_number(text, partition, ' ');
    }
    write_whole_file(NAME(ATTEMPT "/.index", map), text, buffer + room - text);
    create_verb(NAME(ATTEMPT "/.commit", map));
}

static void write_data(const struct workload *work, unsigned map)
{
    must(mkdir(NAME(ATTEMPT, map), 0755), "mkdir");
    int data =
        open_file(NAME(ATTEMPT "/.data", map), NEW_FILE | direct_flag(work, work->partitions));
    write_output(work, data, map, 0, map_size(work, map));
    close_file(data);
    commit_with_index(work, map);
}

static void write_data_in_slices(const struct workload *work, unsigned map)
{
    must(mkdir(NAME(ATTEMPT, map), 0755), "mkdir");
    for (unsigned partition = 0; partition < work->partitions; partition++) {
        int data = open_file(NAME(ATTEMPT "/.data", map), O_WRONLY | O_CREAT | O_APPEND);
        write_block(work, data, map, partition);
        close_file(data);
        write_whole_file(NAME(ATTEMPT "/.state", map), &partition, sizeof(partition));
        create_verb(NAME(ATTEMPT "/.checkpoint", map));
    }
    commit_with_index(work, map);
}

static void write_files(const struct workload *work, unsigned map)
{
    write_block_files(work, map, NAME(ATTEMPT, map));
    create_verb(NAME(ATTEMPT "/.commit", map));
}

static void write_files_and_rename(const struct workload *work, unsigned map)
{
    write_block_files(work, map, NAME(ATTEMPT, map));
    must(rename(NAME(ATTEMPT, map), NAME("%u", map)), "rename");
}

static void read_reduce(const struct workload *work, unsigned partition)
{
    compare_file(expect_partition(work, partition), NAME(".reduce/%u", partition), O_RDONLY);
}

static void map_reduce(const struct workload *work, unsigned partition)
{
    int file = open_file(NAME(".reduce/%u", partition), O_RDONLY);
    struct stat status;
    must(fstat(file, &status), "fstat");
    char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    struct expected expected = expect_partition(work, partition);
    compare_next(&expected, bytes, status.st_size);
    compare_end(&expected);
    must(munmap(bytes, status.st_size), "munmap");
    close_file(file);
}

static void read_by_partition(const struct workload *work, unsigned partition)
{
    for (unsigned map = 0; map < work->maps; map++)
        compare_file(expect_block(work, map, partition),
                     NAME(".by-partition/%u/%u", partition, map), O_RDONLY);
}

static void release(const struct workload *work)
{
    (void)work;
    create_verb(".release");
}

const struct step shufflefs_steps[] = {
    {"write-data", configure, .each_map = write_data},
    {"write-slices", configure, .each_map = write_data_in_slices},
    {"write-files", configure, .each_map = write_files},
    {"write-files-rename", configure, .each_map = write_files_and_rename},
    {"read-reduce", .each_partition = read_reduce},
    {"read-mapped", .each_partition = map_reduce},
    {"read-by-partition", .each_partition = read_by_partition},
    {"release", .first = release},
    {0},
};
