/* "Plain files": a folder a map and a file a block. The FUSE peers run these steps too. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "scripts/benchmarks/worker/steps.h"
#include "scripts/benchmarks/worker/transfer.h"

static void write_map(const struct workload *work, unsigned map)
{
    struct name attempt = format_name("%u.tmp", map);
    write_block_files(work, map, attempt.text);
    if (work->durable) {
        /* Far cheaper than an fsync a file. The rename is left to the next map's sync. */
        int folder = open_file(".", O_RDONLY | O_DIRECTORY);
        must(syncfs(folder), "syncfs");
        close_file(folder);
    }
    must(rename(attempt.text, NAME("%u", map)), "rename");
}

/* Names without bytes: the quickest tree there is to remove, since no space has to be freed. */
static void write_empty_files(const struct workload *work, unsigned map)
{
    must(mkdir(NAME("%u", map), 0755), "mkdir");
    for (unsigned partition = 0; partition < work->partitions; partition++)
        close_file(open_file(NAME("%u/%u", map, partition), NEW_FILE));
}

static void read_partition(const struct workload *work, unsigned partition)
{
    for (unsigned map = 0; map < work->maps; map++)
        compare_file(expect_block(work, map, partition), NAME("%u/%u", map, partition), OLD_FILE);
}

static void delete_map(const struct workload *work, unsigned map)
{
    for (unsigned partition = 0; partition < work->partitions; partition++)
        must(unlink(NAME("%u/%u", map, partition)), "unlink");
    must(rmdir(NAME("%u", map)), "rmdir");
}

const struct step plain_steps[] = {
    {"plain-write", .each_map = write_map},
    {"plain-write-empty", .each_map = write_empty_files},
    {"plain-read", .each_partition = read_partition},
    {"plain-delete", .each_map = delete_map},
    {"compare-input", .first = compare_standard_input},
    {0},
};
