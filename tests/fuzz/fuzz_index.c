/* A map's index and run lists on the disk. The input becomes a log with right checksums, as a
 * forger would make it, so that the fuzzer gets past them. */
#include "fs/shuffle/map.h"
#include "tests/fuzz/fuzz.h"

static void read_blocks(struct map *map, uint32_t first, uint32_t last)
{
    AUTO_BUFFER blocks = {0};
    uint32_t next = UINT32_MAX;
    int refusal = map_blocks(map, first, last, &blocks, &next);
    REQUIRE((!refusal || refusal == -EIO) && next > last);
    BUFFER_FOREACH(struct block, block, &blocks) {
        size_t size = MIN(block->size, 300);
        AUTO_FREE char *bytes = malloc(size + 1);
        int error = block_read(map->log, block, (block->size - size) / 2, size, bytes);
        REQUIRE(!error || error == -EIO);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob input = {data, size};
    AUTO_DROP struct folder *shuffle = scratch_shuffle(scratch_shared());
    struct map_row row = {.blocks = take_byte(&input), .extension = ""};
    uint32_t first = take_byte(&input), last = first + take_byte(&input);
    struct datafile *log = scratch_datafile(scratch_shared(), COMPRESSION_NONE);
    REQUIRE(datafile_append(log, input.bytes, input.size) == 0 && datafile_finish(log) == 0);
    REQUIRE(datafile_seal(log) == 0 && datafile_size(log) == input.size);
    AUTO_DROP struct map *map = map_new(shuffle, &row, datafile_hold(log));
    read_blocks(map, first, last);
    read_blocks(map, 0, PARTITION_MAX);
    datafile_discard(log);
    return 0;
}
