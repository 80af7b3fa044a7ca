/* Spark's layout: a data file and an index of offsets for each map. "Indexed" opens both for each
 * block that it reads, as Spark does. "Held" keeps every descriptor and index. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "scripts/benchmarks/worker/steps.h"
#include "scripts/benchmarks/worker/transfer.h"

static size_t index_size(const struct workload *work)
{
    return sizeof(uint64_t) * (work->partitions + 1);
}

/* Lets the disk work while the writer goes on, so that the sync finds little left. */
static void start_writeback(const struct workload *work, int file)
{
    if (work->durable)
        must(sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE), "sync_file_range");
}

/* Adds the index, and gives both files their names. Closes `data`. */
static void commit(const struct workload *work, unsigned map, int data)
{
    AUTO_FREE uint64_t *offsets = allocate(index_size(work));
    for (unsigned partition = 0; partition <= work->partitions; partition++)
        offsets[partition] = block_start(work, map, partition);
    int index = open_file(NAME("%u.index.tmp", map), NEW_FILE);
    must(write_all(index, offsets, index_size(work)), "write");
    start_writeback(work, index);
    if (work->durable) {
        must(fdatasync(data), "fdatasync");
        must(fdatasync(index), "fdatasync");
    }
    close_file(data);
    close_file(index);
    must(rename(NAME("%u.data.tmp", map), NAME("%u.data", map)), "rename");
    must(rename(NAME("%u.index.tmp", map), NAME("%u.index", map)), "rename");
    if (work->durable)
        sync_folder();
}

static void write_map(const struct workload *work, unsigned map)
{
    int data = open_file(NAME("%u.data.tmp", map), NEW_FILE);
    uint64_t size = map_size(work, map);
    for (uint64_t from = 0; from < size; from += TRANSFER_MAX) {
        write_output(work, data, map, from, smaller(from + TRANSFER_MAX, size));
        start_writeback(work, data);
    }
    commit(work, map, data);
}

/* A checkpoint after each block: sync the data, then overwrite the length that counts. */
static void write_map_in_slices(const struct workload *work, unsigned map)
{
    struct name state_name = format_name("%u.state", map);
    int data = open_file(NAME("%u.data.tmp", map), NEW_FILE);
    int state = open_file(state_name.text, NEW_FILE);
    for (unsigned partition = 0; partition < work->partitions; partition++) {
        uint64_t length = block_start(work, map, partition + 1);
        write_block(work, data, map, partition);
        if (work->durable)
            must(fdatasync(data), "fdatasync");
        must(pwrite(state, &length, sizeof(length), 0), "pwrite");
        if (work->durable)
            must(fdatasync(state), "fdatasync");
    }
    close_file(state);
    commit(work, map, data);
    must(unlink(state_name.text), "unlink");
}

static void read_index(unsigned map, unsigned first, uint64_t *offsets, size_t size)
{
    int index = open_file(NAME("%u.index", map), OLD_FILE);
    if (read_all_at(index, offsets, size, first * sizeof(*offsets)) != (ssize_t)size)
        errx(EXIT_FAILURE, "cannot read the index of map %u", map);
    close_file(index);
}

static void read_partition(const struct workload *work, unsigned partition)
{
    for (unsigned map = 0; map < work->maps; map++) {
        uint64_t range[2];
        read_index(map, partition, range, sizeof(range));
        int data = open_file(NAME("%u.data", map), OLD_FILE);
        compare_range(expect_block(work, map, partition), data, range[0], range[1]);
        close_file(data);
    }
}

static void read_partition_held(const struct workload *work, unsigned partition)
{
    static struct {
        int data;
        uint64_t *offsets;
    } * held; /* by map; kept for the life of the client */

    if (!held)
        held = allocate(sizeof(*held) * work->maps);
    for (unsigned map = 0; map < work->maps; map++) {
        if (!held[map].offsets) {
            held[map].data = open_file(NAME("%u.data", map), OLD_FILE);
            held[map].offsets = allocate(index_size(work));
            read_index(map, 0, held[map].offsets, index_size(work));
        }
        const uint64_t *range = held[map].offsets + partition;
        compare_range(expect_block(work, map, partition), held[map].data, range[0], range[1]);
    }
}

static void delete_map(const struct workload *work, unsigned map)
{
    (void)work;
    must(unlink(NAME("%u.index", map)), "unlink");
    must(unlink(NAME("%u.data", map)), "unlink");
}

const struct step indexed_steps[] = {
    {"indexed-write", .each_map = write_map},
    {"indexed-write-slices", .each_map = write_map_in_slices},
    {"indexed-read", .each_partition = read_partition},
    {"indexed-read-held", .each_partition = read_partition_held},
    {"indexed-delete", .each_map = delete_map},
    {0},
};
