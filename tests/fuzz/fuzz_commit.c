/* .index, .checksums, .header and the name of a file, through a real commit. The input is those
 * and .data, with a | after each. A commit that succeeds must keep every byte. */
#include "fs/engine/model/map.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const controls[] = {".index", ".data", ".checksums", ".header"};
    struct blob input = {data, size}, parts[COUNT_OF(controls)];
    AUTO_UNREF struct shuffle *shuffle = scratch_shuffle(scratch_shared());
    AUTO_UNREF struct attempt *attempt = scratch_attempt(shuffle, "0.a");
    for (size_t i = 0; i < COUNT_OF(controls); i++)
        if ((parts[i] = take_part(&input, '|')).size)
            scratch_write(attempt, controls[i], 0, parts[i].bytes, parts[i].size);
    AUTO_FREE char *name = strndup(input.bytes, MIN(input.size, NAME_LENGTH_MAX));
    bool has_file = *name && *name != '.';
    if (has_file)
        scratch_print(attempt, name, "x");

    int error = attempt_commit(attempt, NULL);
    REQUIRE(!error || error == -EINVAL || error == -ERANGE || error == -EBADMSG);
    AUTO_UNREF struct map *map = scratch_map(shuffle, 0);
    REQUIRE((map != NULL) == !error);
    if (map) {
        AUTO_VECTOR block_vector blocks = {0};
        AUTO_BUFFER joined = {0};
        uint64_t total = 0;
        REQUIRE(map_live_blocks(map, &blocks) == 0);
        VECTOR_FOREACH(block, &blocks)
            total += block->size;
        REQUIRE(total == parts[1].size + has_file);
        error = scratch_reduce(shuffle, 0, PARTITION_MAX, 0, 0, &joined);
        bool cannot_join = error == -ENOTSUP || (error == -EINVAL && parts[3].size);
        REQUIRE(cannot_join || (!error && joined.size >= total));
    }
    scratch_release(shuffle);
    return 0;
}
