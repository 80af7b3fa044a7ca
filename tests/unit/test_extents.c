#include <string.h>

#include "fs/datafile/index.h"
#include "fs/engine/write/extents.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

enum { SIZE = 200 };

/* `expected` has the place in the data file of each byte of the file. */
static void assert_matches(struct extents *extents, const uint64_t expected[SIZE])
{
    uint64_t start = random_below(2) ? 0 : random_below(SIZE), end = start;
    size_t count = 0;
    struct extent_walk walk = extents_walk(extents, start, SIZE - start);
    for (const struct extent *each; (each = extent_walk_next(&walk)); end += each->size) {
        assert_true(each->size > 0 && each->offset == end);
        count += each->at != IN_HOLE;
        for (uint64_t i = 0; i < each->size; i++)
            assert_int_equal(expected[end + i], each->at == IN_HOLE ? IN_HOLE : each->at + i);
    }
    assert_int_equal(end, SIZE);
    if (!start)
        assert_int_equal(count, extents->count);
}

TEST(random_writes_and_truncations_match_a_table_of_bytes)
{
    struct extents extents = {0};
    uint64_t expected[SIZE], at = 0;
    memset(expected, 0xff, sizeof expected);
    for (int step = 0; step < 5000; step++) {
        uint64_t offset = random_below(SIZE), size = 1 + random_below(MIN(SIZE - offset, 40));
        if (random_below(20)) {
            struct extent extent = {.offset = offset, .size = size, .at = at};
            assert_int_equal(extents_put(&extents, &extent), 0);
            while (size--)
                expected[offset++] = at++;
        } else {
            extents_truncate(&extents, offset);
            while (offset < SIZE)
                expected[offset++] = IN_HOLE;
        }
        assert_matches(&extents, expected);
    }
    extents_truncate(&extents, 0);
}

TEST(appends_make_one_extent)
{
    struct extents extents = {0};
    for (uint64_t at = 0; at < 100; at += 10)
        assert_int_equal(
            extents_put(&extents, &(struct extent){.offset = at, .size = 10, .at = at}), 0);
    assert_int_equal(extents.count, 1);
    extents_truncate(&extents, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_writes_and_truncations_match_a_table_of_bytes),
        cmocka_unit_test(appends_make_one_extent),
    };
    return cmocka_run_group_tests_name("extents", tests, NULL, NULL);
}
