/* Attempts, commits, slices, views and recovery, with no mount. */
#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/shuffle/commit.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/slice.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static int set_up(void **state)
{
    *state = scratch_new("maps=2\npartitions=4\n", false);
    return 0;
}

static int tear_down(void **state)
{
    scratch_free(*state);
    return 0;
}

/* Gives an attempt the files in `files`: a name, its text, and so on up to a NULL. */
static int commit(struct scratch *scratch, const char *name, const char *const *files)
{
    AUTO_DROP struct folder *shuffle = scratch_shuffle(scratch);
    AUTO_DROP struct attempt *attempt = scratch_attempt(shuffle, name);
    for (; *files; files += 2)
        scratch_print(attempt, files[0], files[1]);
    return commit_all_partitions(attempt, NULL);
}

#define COMMIT(name, ...) commit(*state, name, (const char *[]){__VA_ARGS__, NULL})

/* Gives the errno's name if the view is refused. */
static void assert_reduces(struct scratch *scratch, uint32_t partition, const char *expected)
{
    AUTO_DROP struct folder *shuffle = scratch_shuffle(scratch);
    AUTO_BUFFER found = {0};
    int error = scratch_reduce(shuffle, partition, partition, 0, 1, &found);
    assert_string_equal(error ? strerrorname_np(-error) : buffer_text(&found), expected);
}

TEST(a_view_joins_all_the_maps_or_refuses)
{
    assert_int_equal(COMMIT("1.a", ".data", "bxc", ".index", "0.txt 1\n1.txt 1\n0.txt 1\n"), 0);
    assert_reduces(*state, 0, "EAGAIN");
    assert_int_equal(COMMIT("0.a", "0.txt", "a", ".header", "title"), 0);
    for (int round = 0; round < 2; round++) {
        assert_reduces(*state, 0, "title\na\nbc\n");
        assert_reduces(*state, 1, "title\nx\n");
        scratch_reopen(*state);
    }
}

TEST(a_sparse_index_finds_each_block_in_any_order)
{
    enum { PARTITIONS = 600 };
    struct scratch *scratch = scratch_new(NULL, false);
    for (size_t one_in = 1, number = 0; one_in < 200; one_in *= 3, number++) {
        AUTO_BUFFER index = {0}, name = {0};
        bool is_written[PARTITIONS];
        for (int partition = 0; partition < PARTITIONS; partition++)
            if ((is_written[partition] = !random_below(one_in)))
                buffer_printf(&index, "%d 0\n", partition);
        buffer_printf(&name, "%zu.a", number);
        const char *files[] = {".index", buffer_text(&index), NULL};
        assert_int_equal(commit(scratch, name.data, files), 0);

        AUTO_DROP struct folder *shuffle = scratch_shuffle(scratch);
        AUTO_DROP struct map *map = map_find(shuffle, number, NULL);
        for (size_t step = 0, partition = 0; step < 3000; step++) {
            size_t jump =
                random_below(4) ? PARTITIONS - 3 + random_below(8) : random_below(PARTITIONS);
            partition = (partition + jump) % PARTITIONS;
            struct block block = {.partition = partition};
            assert_int_equal(map_block(map, partition, &block), is_written[partition]);
            assert_int_equal(block.partition, partition);
        }
    }
    scratch_free(scratch);
}

TEST(the_first_commit_wins)
{
    assert_int_equal(COMMIT("0.slow", "0", "slow", "junk", ""), -EINVAL);
    assert_int_equal(COMMIT("0.fast", "0", "fast") ?: COMMIT("1.a", "1", ""), 0);
    assert_int_equal(commit(*state, "0.slow", (const char *[]){NULL}), -EEXIST);
    assert_reduces(*state, 0, "fast");
}

TEST(a_refused_commit_publishes_nothing)
{
    assert_int_equal(COMMIT("1.a", "0", "x"), 0);
    assert_int_equal(COMMIT("0.a", "4", "x"), -ERANGE);
    assert_int_equal(COMMIT("0.b", "0", "x", "00", "y"), -EINVAL);
    assert_int_equal(COMMIT("0.c", "0.csv", "x"), -EINVAL);
    assert_int_equal(COMMIT("0.d", ".data", "xy", ".index", "0 1"), -EINVAL);
    assert_int_equal(COMMIT("0.e", "0", "123456789", ".checksums", "0 crc32:cbf43927"), -EBADMSG);
    assert_reduces(*state, 0, "EAGAIN");
    assert_int_equal(COMMIT("0.e", ".checksums", "0 crc32:cbf43926"), 0);
    assert_reduces(*state, 0, "123456789x");
}

TEST(a_released_map_comes_back_only_with_the_same_bytes)
{
    assert_int_equal(COMMIT("0.a", "0", "a") ?: COMMIT("1.a", "0", "b"), 0);
    {
        AUTO_DROP struct folder *shuffle = scratch_shuffle(*state);
        AUTO_DROP struct map *map = map_find(shuffle, 1, NULL);
        assert_int_equal(map_release(map, false), 0);
    }
    scratch_reopen(*state);
    assert_reduces(*state, 0, "ENODATA");
    assert_int_equal(COMMIT("1.b", "0", "c"), -ECANCELED);
    assert_int_equal(COMMIT("1.c", ".data", "b", ".index", "0 1"), 0);
    assert_reduces(*state, 0, "ab");
}

enum { TWIN_SIZE = 60000 };

struct twin {
    char bytes[TWIN_SIZE]; /* zeros after `size` */
    size_t size;
};

static void change_at_random(struct attempt *attempt, struct twin *twin)
{
    size_t offset = random_below(TWIN_SIZE), size = 1 + random_below(MIN(TWIN_SIZE - offset, 9000));
    random_fill(twin->bytes + offset, size);
    scratch_write(attempt, "0", offset, twin->bytes + offset, size);
    twin->size = MAX(twin->size, offset + size);
    if (random_below(4))
        return;
    twin->size = random_below(TWIN_SIZE);
    memset(twin->bytes + twin->size, 0, TWIN_SIZE - twin->size);
    HOLD(&attempt->lock);
    assert_int_equal(file_truncate(file_named(attempt, "0"), twin->size), 0);
}

static void assert_holds(struct attempt *attempt, const struct twin *twin)
{
    static char found[TWIN_SIZE];
    HOLD(&attempt->lock);
    struct file *file = file_named(attempt, "0");
    assert_int_equal(file ? file_read(file, 0, TWIN_SIZE, found) : 0, twin->size);
    assert_int_equal(memcmp(found, twin->bytes, twin->size), 0);
}

TEST(random_slices_match_a_twin_across_restarts)
{
    static struct twin now, saved;
    for (int restart = 0; restart < 10; restart++) {
        scratch_reopen(*state);
        AUTO_DROP struct folder *shuffle = scratch_shuffle(*state);
        AUTO_DROP struct attempt *attempt = scratch_attempt(shuffle, "0.a");
        for (int step = 0; step < 50; step++) {
            if (!step || !random_below(10)) {
                assert_int_equal(slice_rollback(attempt), 0);
                now = saved;
            } else if (!random_below(4)) {
                assert_int_equal(slice_checkpoint(attempt), 0);
                saved = now;
            } else {
                change_at_random(attempt, &now);
            }
            assert_holds(attempt, &now);
        }
    }
    AUTO_DROP struct folder *shuffle = scratch_shuffle(*state);
    AUTO_BUFFER block = {0};
    assert_int_equal(COMMIT("0.a", "1", "") ?: scratch_reduce(shuffle, 0, 0, 0, 0, &block), 0);
    assert_int_equal(block.size, now.size);
    assert_memory_equal(block.data, now.bytes, now.size);
}

static int count_attempt(void *count, const struct attempt_row *row)
{
    (void)row;
    ++*(int *)count;
    return 0;
}

static int count_map(void *count, const struct map_row *row)
{
    (void)row;
    ++*(int *)count;
    return 0;
}

TEST(a_closed_store_keeps_nothing_of_a_released_shuffle)
{
    struct scratch *scratch = *state;
    assert_int_equal(COMMIT("0.a", "0", "a"), 0);
    assert_int_equal(COMMIT("1.a", "junk", "b"), -EINVAL);
    {
        AUTO_DROP struct folder *shuffle = scratch_shuffle(scratch);
        scratch_release(shuffle);
    }
    scratch->options.read_only = true;
    scratch_reopen(scratch);
    int rows = 0;
    AUTO_BUFFER files = {0};
    assert_int_equal(meta_each_map(scratch->catalog->meta, count_map, &rows), 0);
    assert_int_equal(meta_each_attempt(scratch->catalog->meta, count_attempt, &rows), 0);
    assert_int_equal(volume_list(scratch->catalog->volume, &files), 0);
    assert_int_equal(rows + files.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_view_joins_all_the_maps_or_refuses, set_up, tear_down),
        cmocka_unit_test(a_sparse_index_finds_each_block_in_any_order),
        cmocka_unit_test_setup_teardown(the_first_commit_wins, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refused_commit_publishes_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_released_map_comes_back_only_with_the_same_bytes, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(random_slices_match_a_twin_across_restarts, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_closed_store_keeps_nothing_of_a_released_shuffle, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests_name("shuffle", tests, NULL, NULL);
}
