/* Checksums, keys, frames and data files. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/datafile/internal.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static uint32_t sum_of(enum checksum algorithm, const char *bytes, size_t size)
{
    return checksum_update(algorithm, checksum_of_nothing(algorithm), bytes, size);
}

TEST(checksums_give_their_standard_values)
{
    assert_int_equal(sum_of(CHECKSUM_CRC32C, "123456789", 9), 0xe3069283);
    assert_int_equal(sum_of(CHECKSUM_CRC32, "123456789", 9), 0xcbf43926);
    assert_int_equal(sum_of(CHECKSUM_ADLER32, "123456789", 9), 0x091e01de);
    assert_int_equal(checksum_join_crc32(sum_of(CHECKSUM_CRC32, "1234", 4),
                                         sum_of(CHECKSUM_CRC32, "56789", 5), 5),
                     0xcbf43926);
}

TEST(a_checksum_skips_over_zeros_as_if_it_read_them)
{
    static const char zeros[200000];
    const size_t sizes[] = {0, 1, 4096, 65521, sizeof zeros};
    for (int algorithm = 0; algorithm < CHECKSUM_COUNT; algorithm++) {
        uint32_t sum = sum_of(algorithm, "123456789", 9);
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            assert_int_equal(checksum_add_zeros(algorithm, sum, sizes[i]),
                             checksum_update(algorithm, sum, zeros, sizes[i]));
    }
}

TEST(crc64s_join_and_skip_zeros_as_if_they_read_the_bytes)
{
    static char bytes[200000], zeros[sizeof bytes];
    random_fill(bytes, sizeof bytes);
    for (int i = 0; i < 200; i++) {
        size_t size = random_below(sizeof bytes >> i % 16), cut = random_below(size + 1);
        uint64_t first = crc64_update(0, bytes, cut), rest = size - cut;
        assert_int_equal(crc64_join(first, crc64_update(0, bytes + cut, rest), rest),
                         crc64_update(0, bytes, size));
        assert_int_equal(crc64_add_zeros(first, rest), crc64_update(first, zeros, rest));
    }
    uint64_t doubled = crc64_add_zeros(1, 0x0123456789abcdef);
    assert_int_equal(crc64_add_zeros(doubled, 0x0123456789abcdef),
                     crc64_add_zeros(1, 2 * 0x0123456789abcdef));
}

TEST(an_encrypted_frame_opens_only_unchanged_and_in_its_own_place)
{
    struct keys keys = {0};
    assert_int_equal(keys_derive(&keys, (uint8_t[KEY_SIZE]){1}, (uint8_t[SALT_SIZE]){2}), 0);
    uint8_t sealed[CODED_FRAME_MAX], copy[CODED_FRAME_MAX];
    char plain[CODED_FRAME_SIZE];
    AUTO_CODEC writer = {.file_id = 5, .cipher = {.algorithm = keys.algorithm, .key = keys.store}};
    struct coded_frame frame = {.number = 3, .bytes = sealed}, again = {.number = 3, .bytes = copy};
    assert_int_equal(codec_encode(&writer, "secret", 6, &frame), 0);
    assert_int_equal(codec_encode(&writer, "secret", 6, &again), 0);
    assert_memory_not_equal(sealed, copy, frame.size);
    const struct {
        int id, number, flip, result;
    } cases[] = {{6, 3, 0, -EBADMSG}, {5, 4, 0, -EBADMSG}, {5, 3, 1, -EBADMSG}, {5, 3, 0, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_CODEC reader = {.file_id = cases[i].id,
                             .cipher = {.algorithm = keys.algorithm, .key = keys.store}};
        memcpy(copy, sealed, frame.size);
        copy[frame.size / 2] ^= cases[i].flip;
        again.number = cases[i].number;
        assert_int_equal(codec_decode(&reader, &again, plain), cases[i].result);
    }
    assert_string_equal(plain, "secret");
    keys_free(&keys);
}

TEST(each_data_file_has_its_own_key_unless_it_was_begun_in_format_1)
{
    struct keys keys = {.last_format_1_id = 10};
    assert_int_equal(keys_derive(&keys, (uint8_t[KEY_SIZE]){1}, (uint8_t[SALT_SIZE]){2}), 0);
    uint8_t found[3][KEY_SIZE];
    for (int i = 0; i < 3; i++)
        assert_int_equal(keys_derive_for_file(&keys, 10 + i, found[i]), 0);
    assert_memory_equal(found[0], keys.store, KEY_SIZE);
    assert_memory_not_equal(found[1], keys.store, KEY_SIZE);
    assert_memory_not_equal(found[1], found[2], KEY_SIZE);
    keys_free(&keys);
}

static void append_at_random(struct datafile *file, struct buffer *expected)
{
    size_t size = 1 + random_below(random_below(4) ? 5000 : 300000);
    char *bytes = buffer_extend(expected, size);
    random_fill(bytes, size);
    assert_int_equal(datafile_append(file, bytes, size), 0);
}

static void assert_reads(struct datafile *file, const struct buffer *expected)
{
    AUTO_FREE char *found = malloc(expected->size);
    for (int i = 0; i < 5; i++) {
        size_t at = random_below(expected->size), left = expected->size - at;
        size_t size = 1 + random_below(i ? MIN(left, 10U << 3 * i) : left);
        assert_int_equal(datafile_read(file, at, size, found), 0);
        assert_int_equal(memcmp(found, expected->data + at, size), 0);
    }
}

/* Each format of file in turn, plain and encrypted. */
static void with_each_file(void (*check)(struct datafile *file))
{
    for (int encrypted = 0; encrypted < 2; encrypted++) {
        struct scratch *scratch = scratch_new(NULL, encrypted);
        for (int compression = 0; compression <= COMPRESSION_ZSTD; compression++) {
            struct datafile *file = scratch_datafile(scratch, compression);
            check(file);
            datafile_drop(file);
        }
        scratch_free(scratch);
    }
}

static void check_round_trip(struct datafile *file)
{
    AUTO_BUFFER expected = {0};
    for (int step = 0; step < 30; step++) {
        append_at_random(file, &expected);
        if (!random_below(5)) {
            assert_int_equal(datafile_cut(file), 0);
            size_t padding = datafile_size(file) - expected.size;
            memset(buffer_extend(&expected, padding), 0, padding);
        }
        assert_reads(file, &expected);
    }
    assert_int_equal(datafile_finish(file) ?: datafile_seal(file), 0);
    /* Chunks of every size are left in the cache together. */
    for (int step = 0; step < 200; step++) {
        datafile_set_cache_sharers(file, 1 << random_below(20));
        assert_reads(file, &expected);
    }
    assert_int_equal(datafile_read(file, expected.size, 1, &(char){0}), -EIO);
}

TEST(a_file_reads_back_what_was_appended_before_and_after_the_seal)
{
    with_each_file(check_round_trip);
}

static void check_every_byte_is_guarded(struct datafile *file)
{
    char bytes[300];
    random_fill(bytes, sizeof bytes);
    assert_int_equal(datafile_append(file, bytes, sizeof bytes) ?: datafile_finish(file) ?: datafile_seal(file), 0);
    int descriptor = datafile_pin(file, PIN_TO_WRITE);
    uint64_t sound_size;
    for (off_t at = 0; at < (off_t)datafile_footprint(file); at++) {
        char byte;
        assert_int_equal(pread(descriptor, &byte, 1, at), 1);
        assert_int_equal(pwrite(descriptor, &(char){byte ^ 1 << random_below(8)}, 1, at), 1);
        assert_int_equal(datafile_verify(file, &sound_size), -EUCLEAN);
        assert_int_equal(pwrite(descriptor, &byte, 1, at), 1);
    }
    datafile_unpin(file);
    assert_int_equal(datafile_verify(file, &sound_size), 0);
    assert_int_equal(sound_size, sizeof bytes);
}

TEST(no_byte_of_a_data_file_can_change_unnoticed)
{
    with_each_file(check_every_byte_is_guarded);
}

TEST(more_files_than_descriptors_can_be_in_use)
{
    struct scratch *scratch = scratch_new(NULL, false);
    struct datafile_options options = {.context = &scratch->store->datafiles};
    struct volume_options few = {.parent = scratch->store->descriptor, .open_limit = 2};
    assert_int_equal(volume_open(&few, &options.volume), 0);
    struct datafile *files[10];
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        options.id = datafile_new_id(options.context);
        files[i] = datafile_new(options);
        assert_int_equal(datafile_append(files[i], &i, sizeof i), 0);
        assert_int_equal(datafile_finish(files[i]) ?: datafile_seal(files[i]), 0);
    }
    for (size_t i = 0, found = 0; i < COUNT_OF(files); i++) {
        assert_int_equal(
            datafile_sync(files[i]) ?: datafile_read(files[i], 0, sizeof found, &found), 0);
        assert_int_equal(found, i);
        assert_in_range(volume_open_file_count(options.volume), 1, 2);
        datafile_drop(files[i]);
    }
    volume_close(options.volume);
    scratch_free(scratch);
}

TEST(a_file_among_many_keeps_a_small_chunk_and_takes_it_along)
{
    enum { SHARERS = 20000, BLOCK = 100, BLOCKS = 10 };
    struct scratch *scratch = scratch_new(NULL, false);
    struct datafile *file = scratch_datafile(scratch, COMPRESSION_NONE);
    char bytes[64 * 1024] = "";
    assert_int_equal(datafile_append(file, bytes, sizeof bytes), 0);
    assert_int_equal(datafile_finish(file) ?: datafile_seal(file), 0);
    datafile_set_cache_sharers(file, SHARERS);
    for (int block = 0; block < BLOCKS; block++)
        assert_int_equal(datafile_read(file, block * BLOCK, BLOCK, bytes), 0);
    struct cache_usage usage = cache_usage(scratch->store->datafiles.cache);
    assert_int_equal(usage.misses, 1);
    assert_in_range(usage.bytes, BLOCKS * BLOCK, DEFAULT_CACHE_SIZE / SHARERS);
    datafile_drop(file);
    assert_int_equal(cache_usage(scratch->store->datafiles.cache).bytes, 0);
    scratch_free(scratch);
}

static int sync_that_fails_first(void *calls)
{
    return ++*(int *)calls == 1 ? -EIO : 0;
}

TEST(a_later_sync_does_not_vouch_for_what_a_failed_one_covered)
{
    int calls = 0;
    struct shared_sync shared;
    shared_sync_init(&shared, sync_that_fails_first, &calls);
    struct sync_ticket first = shared_sync_ticket(&shared), second = shared_sync_ticket(&shared);
    assert_int_equal(shared_sync_await(&shared, first), -EIO);
    struct sync_ticket third = shared_sync_ticket(&shared), fourth = shared_sync_ticket(&shared);
    assert_int_equal(shared_sync_await(&shared, third), 0);
    assert_int_equal(shared_sync_await(&shared, fourth), 0);
    assert_int_equal(shared_sync_await(&shared, second), -EIO);
    assert_int_equal(calls, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_give_their_standard_values),
        cmocka_unit_test(a_checksum_skips_over_zeros_as_if_it_read_them),
        cmocka_unit_test(crc64s_join_and_skip_zeros_as_if_they_read_the_bytes),
        cmocka_unit_test(an_encrypted_frame_opens_only_unchanged_and_in_its_own_place),
        cmocka_unit_test(each_data_file_has_its_own_key_unless_it_was_begun_in_format_1),
        cmocka_unit_test(a_file_reads_back_what_was_appended_before_and_after_the_seal),
        cmocka_unit_test(no_byte_of_a_data_file_can_change_unnoticed),
        cmocka_unit_test(more_files_than_descriptors_can_be_in_use),
        cmocka_unit_test(a_file_among_many_keeps_a_small_chunk_and_takes_it_along),
        cmocka_unit_test(a_later_sync_does_not_vouch_for_what_a_failed_one_covered),
    };
    return cmocka_run_group_tests_name("store", tests, NULL, NULL);
}
