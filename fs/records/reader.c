#include "fs/records/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* Most keys are a few bytes, which take less time to hash than to pass to a shared library. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/base/error.h"
#include "fs/records/sniff.h"
#include "fs/records/window.h"

/* Small enough to stay in the processor's cache between the read and the scan. */
enum { FIRST_CAPACITY = 256 << 10 };

static const char byte_order_mark[3] = "\xef\xbb\xbf";

/* How far one input has been read. */
struct input {
    const char *at, *limit; /* the whole lines that are still to scan */
    uint64_t line;          /* of `at`, from 1 */
    bool ended, past_first_row;
};

/* Moves to the start of a record, or to the limit. Marks come in mid-stream from `cat`. */
static inline void skip_blank_lines(struct input *input)
{
    while (input->at < input->limit) {
        const char *at = input->at;
        if ((unsigned char)*at > '\r' && *at != byte_order_mark[0])
            return;
        if (!memcmp(at, byte_order_mark, sizeof byte_order_mark)) {
            input->at += sizeof byte_order_mark;
            continue;
        }
        while (*at == '\r')
            at++;
        if (*at != '\n')
            return;
        input->at = at + 1;
        input->line++;
    }
}

/* A line of spaces is blank too, unless it is a record with those spaces as its key. */
static bool skip_line_of_spaces(struct input *input)
{
    const char *end = input->at + strspn(input->at, " \t\r");
    if (*end != '\n')
        return false;
    input->at = end + 1;
    input->line++;
    return true;
}

static int read_first_row(struct record_reader *reader, struct input *input)
{
    const struct record_options *options = &reader->scanner.options;
    for (; input->line <= options->skipped_lines && input->at < input->limit; input->line++)
        input->at = (const char *)rawmemchr(input->at, '\n') + 1;
    do
        skip_blank_lines(input);
    while (options->header && input->at < input->limit && skip_line_of_spaces(input));
    if (input->at == input->limit)
        return 0;
    if (options->format != FORMAT_JSONL) {
        const char *end;
        int result = sniff_layout(options, input->at, input->limit - input->at);
        if (!result)
            result = header_read_first_row(&reader->header, &reader->scanner, input->at,
                                           input->limit, &end);
        if (result)
            return result;
        if (options->header) {
            input->line += count_bytes(input->at, end, '\n');
            input->at = end;
        }
    }
    input->past_first_row = true;
    return 0;
}

/* Returns as a scanner does, with input->at at the record that stopped it. */
static int read_records(struct record_reader *reader, struct input *input)
{
    struct scanner *scanner = &reader->scanner;
    const enum record_format format = scanner->options.format;
    __typeof__(scan_tsv) *scan = format == FORMAT_TSV   ? scan_tsv
                                 : format == FORMAT_CSV ? scan_csv
                                                        : scan_jsonl;
    /* With one column, the header's word may well be a value too. */
    const char *header = scanner->field_count > 1 ? reader->header.line.data : NULL;
    for (skip_blank_lines(input); input->at < input->limit; skip_blank_lines(input)) {
        struct record record;
        int result = scan(scanner, input->at, input->limit, &record);
        if (result == -EINVAL && skip_line_of_spaces(input))
            continue;
        if (result)
            return result;
        if (header && !memcmp(input->at, header, 2) &&
            header_is_repeated(&reader->header, input->at, record.end))
            return refuse(EINVAL, "the header is repeated, as when files are joined; name each as "
                                  "a FILE, or give --lenient to take the line as a record");
        result = partitioner_add(reader->partitioner, XXH3_64bits(record.key, record.key_size),
                                 input->at, record.end - input->at);
        if (result)
            return result;
        input->at = record.end;
        input->line += 1 + record.quoted_newlines;
        reader->records++;
    }
    return 0;
}

static int grow(struct record_reader *reader)
{
    size_t capacity = MAX(2 * reader->capacity, (size_t)FIRST_CAPACITY);
    char *bytes = realloc(reader->bytes, capacity + 1 + WINDOW);
    if (!bytes)
        return out_of_memory();
    reader->bytes = bytes;
    reader->capacity = capacity;
    return 0;
}

/* Fills the buffer whole, so that a long record is scanned again only when the buffer doubles. */
static int fill(struct record_reader *reader, const struct record_source *source,
                struct input *input, size_t *size)
{
    if (*size == reader->capacity && grow(reader) < 0)
        return -ENOMEM;
    while (*size < reader->capacity && !input->ended) {
        ssize_t got =
            source->read(source->context, reader->bytes + *size, reader->capacity - *size);
        if (got < 0)
            return got;
        input->ended = !got;
        *size += got;
    }
    return 0;
}

/* Scans the whole lines among the first *size bytes, and keeps the rest for the next round. */
static int consume(struct record_reader *reader, struct input *input, size_t *size)
{
    char *bytes = reader->bytes;
    if (input->ended && *size && bytes[*size - 1] != '\n')
        bytes[(*size)++] = '\n';
    memset(bytes + *size, 0, WINDOW);
    const char *last_newline = memrchr(bytes, '\n', *size);
    input->at = bytes;
    input->limit = last_newline ? last_newline + 1 : bytes;
    int result = input->past_first_row ? 0 : read_first_row(reader, input);
    if (!result && input->past_first_row)
        result = read_records(reader, input);
    if (result < 0)
        return result;
    if (result == SCAN_UNFINISHED && input->ended)
        return refuse(EINVAL, "a quote in this record is never closed; close it, and write a quote "
                              "inside a field as \"\"");
    *size -= input->at - bytes;
    if (*size == RECORD_SIZE_MAX)
        return refuse(EINVAL, "the record is longer than the limit of %d MiB; %s",
                      RECORD_SIZE_MAX >> 20,
                      result == SCAN_UNFINISHED ? "look for a quote that is never closed"
                                                : "split it, or check that lines end in a newline");
    memmove(bytes, input->at, *size);
    return 0;
}

int record_reader_read(struct record_reader *reader, const struct record_source *source)
{
    struct input input = {.line = 1};
    size_t size = 0;
    for (bool first = true; !input.ended; first = false) {
        int result = fill(reader, source, &input, &size);
        if (result < 0)
            return result;
        if (first)
            result = sniff_encoding(&reader->scanner.options, reader->bytes, size);
        if (!result)
            result = consume(reader, &input, &size);
        if (result == -EINVAL)
            return refuse(EINVAL, "%s: line %" PRIu64 ": %s", source->name, input.line,
                          error_text());
        if (result < 0)
            return result;
    }
    return 0;
}

void record_reader_init(struct record_reader *reader, const struct record_options *options,
                        struct partitioner *partitioner)
{
    *reader = (struct record_reader){.partitioner = partitioner};
    scanner_init(&reader->scanner, options);
}

void record_reader_free(struct record_reader *reader)
{
    buffer_free(&reader->scanner.decoded);
    header_free(&reader->header);
    free(reader->bytes);
}
