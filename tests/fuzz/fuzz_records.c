/* The first byte picks the options, and the rest is the input. Beyond not crashing, each scanner's
 * short cut must agree with its definition, and the JSON scanner with jansson. */
#include <assert.h>
#include <fcntl.h>
#include <jansson.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "fs/base/error.h"
#include "fs/records/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct record_options options_from(uint8_t choice)
{
    static const char *const keys[] = {"k", "1", "2", "3"};
    enum record_format format = FORMAT_TSV + (choice & 3) % 3;
    uint32_t number = choice >> 2 & 3;
    return (struct record_options){
        .format = format,
        .delimiter = format == FORMAT_CSV ? ',' : '\t',
        .key = keys[number],
        .key_number = number,
        .header = format != FORMAT_JSONL && (!number || choice & 16),
        .lenient = choice & 32,
        .skipped_lines = choice >> 7,
    };
}

static void assert_key(const struct record *record, const char *key, size_t size)
{
    assert(record->key_size == size && !memcmp(record->key, key, size));
}

/* These two return the start of the next record, or NULL to stop. */
static const char *compare_delimited(struct scanner *scanner, const char *start, const char *limit)
{
    AUTO_BUFFER key = {0};
    const char *end = start;
    size_t count = 0;
    int expected;
    do
        expected =
            scan_field(&scanner->options, &end, limit, count++ == scanner->key_field ? &key : NULL);
    while (expected == SCAN_MORE_FIELDS);
    if (!expected &&
        (count <= scanner->key_field || (scanner->field_count && count != scanner->field_count)))
        expected = -EINVAL;
    struct record record;
    int result = (scanner->options.format == FORMAT_CSV ? scan_csv : scan_tsv)(scanner, start,
                                                                               limit, &record);
    assert(result == expected);
    if (result)
        return NULL;
    assert(record.end == end && record.quoted_newlines == count_bytes(start, end, '\n') - 1);
    assert_key(&record, buffer_text(&key), key.size);
    return end;
}

static const char *compare_json(struct scanner *scanner, const char *start, const char *limit)
{
    const char *end = (const char *)memchr(start, '\n', limit - start) + 1;
    struct scanner fresh;
    scanner_init(&fresh, &scanner->options);
    struct record record, expected;
    int result = scan_jsonl(scanner, start, limit, &record);
    int expected_result = scan_jsonl(&fresh, start, limit, &expected);
    assert(result == expected_result);
    if (!result) {
        assert(record.end == end);
        assert_key(&record, expected.key, expected.key_size);
    }
    buffer_free(&fresh.decoded);
    /* jansson passes over a NUL after a number. */
    if (memchr(start, '\0', end - start) || end - start > JSON_DEPTH_MAX)
        return end;
    json_t *parsed = json_loadb(start, end - start, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    json_t *key = json_object_get(parsed, scanner->options.key);
    if (json_is_string(key)) {
        assert(!result);
        assert_key(&record, json_string_value(key), json_string_length(key));
    }
    json_decref(parsed);
    return end;
}

static void compare_scanners(const struct record_options *options, const uint8_t *data, size_t size)
{
    AUTO_BUFFER padded = {0};
    buffer_append(&padded, data, size);
    buffer_printf(&padded, "\n%*s", WINDOW - 1, "");
    const char *lines = padded.data;
    struct scanner scanner;
    scanner_init(&scanner, options);
    scanner.field_count = options->lenient ? 0 : 3;
    for (const char *at = lines, *limit = lines + size + 1; at && at < limit;)
        at = (options->format == FORMAT_JSONL ? compare_json : compare_delimited)(&scanner, at,
                                                                                  limit);
    buffer_free(&scanner.decoded);
}

static ssize_t read_rest(void *context, void *bytes, size_t size)
{
    struct iovec *rest = context;
    size = MIN(size, rest->iov_len);
    memcpy(bytes, rest->iov_base, size);
    *rest = (struct iovec){(char *)rest->iov_base + size, rest->iov_len - size};
    return size;
}

static void read_whole(const struct record_options *options, const uint8_t *data, size_t size)
{
    /* One for the whole run, since each has a thread. */
    static struct partitioner partitioner;
    if (!partitioner.partitions) {
        int sink = open("/dev/null", O_WRONLY);
        int opened = partitioner_open(&partitioner, 3, &(struct run_files){sink, sink, "txt"});
        assert(!opened);
    }
    struct record_reader reader;
    record_reader_init(&reader, options, &partitioner);
    struct iovec rest = {(void *)data, size};
    int result = record_reader_read(&reader, &(struct record_source){"input", read_rest, &rest});
    assert(!result || !strncmp(error_text(), "input: line ", strlen("input: line ")));
    record_reader_free(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct record_options options = options_from(data[0]);
    compare_scanners(&options, data + 1, size - 1);
    read_whole(&options, data + 1, size - 1);
    return 0;
}
