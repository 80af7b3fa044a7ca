/* Blocks outside a shuffle, one a map: written under a dot name, then renamed. `.blocks` and a
 * plain folder take the same calls, except that on a plain folder the writer has to sync. */
#include <stdio.h>
#include <unistd.h>

#include "scripts/benchmarks/worker/steps.h"
#include "scripts/benchmarks/worker/transfer.h"

static void put_block(const struct workload *work, unsigned map, bool sync)
{
    int file = open_file(NAME(".%u", map), NEW_FILE | direct_flag(work, 1));
    write_block(work, file, map, 0);
    if (sync)
        must(fdatasync(file), "fdatasync");
    close_file(file);
    must(rename(NAME(".%u", map), NAME("%u", map)), "rename");
    if (sync)
        sync_folder();
}

static void put(const struct workload *work, unsigned map)
{
    put_block(work, map, false);
}

static void put_and_sync(const struct workload *work, unsigned map)
{
    put_block(work, map, work->durable);
}

static void get(const struct workload *work, unsigned map)
{
    compare_file(expect_block(work, map, 0), NAME("%u", map), OLD_FILE);
}

static void remove_block(const struct workload *work, unsigned map)
{
    (void)work;
    must(unlink(NAME("%u", map)), "unlink");
}

const struct step single_block_steps[] = {
    {"put", .each_map = put},
    {"put-and-sync", .each_map = put_and_sync},
    {"get", .each_map = get},
    {"remove", .each_map = remove_block},
    {0},
};
