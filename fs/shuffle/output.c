#include "fs/shuffle/output.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/lines.h"
#include "fs/shuffle/names.h"

/* Spreadsheets and other programs put these between two fields. */
#define SEPARATORS " \t,;"

struct known_sums {
    uint32_t values[CHECKSUM_COUNT];
    bool is_known[CHECKSUM_COUNT];
};

struct gathering {
    struct output *output;
    uint64_t partition_limit;
    bool has_extension;
    uint64_t data_size, data_used;
    struct known_sums *sums; /* by a block's first run, so that a repeated line costs nothing */
};

static int check_range(const struct gathering *gathering, const char *name, uint64_t partition)
{
    if (partition < gathering->partition_limit)
        return 0;
    return refuse(ERANGE, "partition '%.80s' is outside 0 to %llu; write a lower one%s", name,
                  (unsigned long long)gathering->partition_limit - 1,
                  gathering->partition_limit > PARTITION_MAX ? "" : ", or declare more partitions");
}

static int add_run(struct gathering *gathering, const char *name, uint64_t offset, uint64_t size)
{
    struct output *output = gathering->output;
    uint64_t partition;
    const char *extension;
    if (!name_is_partition(name, &partition, &extension))
        return refuse(EINVAL,
                      "'%.255s' is no partition; name it as 3 or 3.csv (never .tmp), or "
                      "remove it",
                      name);
    if (!gathering->has_extension)
        memcpy(output->extension, extension, strlen(extension) + 1);
    gathering->has_extension = true;
    if (strcmp(extension, output->extension) != 0)
        return refuse(EINVAL,
                      "'%.255s' has another extension than the rest ('%s'); use one "
                      "throughout",
                      name, output->extension);
    if (BUFFER_COUNT(&output->runs, struct run) >= RUNS_MAX)
        return refuse(EFBIG, "a map has at most %d runs; write fewer, longer ones", RUNS_MAX);
    struct run run = {partition, size, offset, BUFFER_COUNT(&output->files, struct file *) - 1};
    return check_range(gathering, name, partition)
               ?: buffer_append(&output->runs, &run, sizeof run);
}

/* Ends the first field of a line, and returns the rest. */
static char *split(char *line)
{
    char *rest = lines_drop_comment(line);
    rest += strcspn(rest, SEPARATORS);
    if (*rest)
        *rest++ = '\0';
    return rest + strspn(rest, SEPARATORS);
}

static int add_index_line(void *context, char *line)
{
    struct gathering *gathering = context;
    const char *length = split(line);
    uint64_t size;
    if (!*line && !*length)
        return 0;
    if (!text_to_number(length, UINT64_MAX, &size))
        return refuse(EINVAL,
                      "'%.80s %.80s' is not PARTITION LENGTH; write two whole numbers, and "
                      "start any title with #",
                      line, length);
    if (size > gathering->data_size - gathering->data_used)
        return refuse(EINVAL,
                      "the lengths pass the end of .data, which has %llu bytes; make them "
                      "agree",
                      (unsigned long long)gathering->data_size);
    gathering->data_used += size;
    return add_run(gathering, line, gathering->data_used - size, size);
}

static int feed(void *lines, const char *bytes, size_t size)
{
    return lines_feed(lines, bytes, size);
}

static int check_control_size(const struct file *file, int limit)
{
    if (file->size <= (uint64_t)limit)
        return 0;
    return refuse(EFBIG, "%s is larger than %d bytes, which is the limit; shorten it",
                  file->object.name, limit);
}

static int each_line(struct gathering *gathering, struct file *file,
                     int (*visit)(void *context, char *line))
{
    AUTO_LINES lines = {.file = file->object.name, .visit = visit, .context = gathering};
    AUTO_CURSOR cursor = {.file = gathering->output->cursor.file};
    return check_control_size(file, INDEX_SIZE_MAX) ?:
           file_scan(file, &cursor, 0, file->size, feed, &lines) ?: lines_finish(&lines);
}

static int gather_data(struct gathering *gathering)
{
    struct output *output = gathering->output;
    struct file *data = file_named(output->attempt, ".data");
    struct file *index = file_named(output->attempt, ".index");
    gathering->data_size = data ? data->size : 0;
    if (!index)
        return gathering->data_size ? refuse(EINVAL, ".data has no .index; write one, with a line "
                                                     "PARTITION LENGTH for each run")
                                    : 0;
    struct file *source = data ?: index;
    int error = buffer_append(&output->files, &source, sizeof(struct file *))
                    ?: each_line(gathering, index, add_index_line);
    if (!error && gathering->data_used != gathering->data_size)
        return refuse(EINVAL, ".index covers %llu bytes, but .data has %llu; make them agree",
                      (unsigned long long)gathering->data_used,
                      (unsigned long long)gathering->data_size);
    return error;
}

static int compare_runs(const void *left, const void *right)
{
    const struct run *one = left, *other = right;
    return COMPARE(one->partition, other->partition) ?: COMPARE(one->offset, other->offset);
}

static bool runs_are_sorted(const struct buffer *runs)
{
    const struct run *run = BUFFER_ITEMS(runs, struct run);
    for (size_t i = 1; i < BUFFER_COUNT(runs, struct run); i++)
        if (run[i].partition < run[i - 1].partition)
            return false;
    return true;
}

static int gather_runs(struct gathering *gathering)
{
    struct output *output = gathering->output;
    int error = gather_data(gathering);
    output->is_scattered = !runs_are_sorted(&output->runs);
    struct object *file;
    RB_FOREACH(file, object_names, &output->attempt->files)
        if (!error && !file_is_control(file->name))
            error = buffer_append(&output->files, &file, sizeof(struct file *))
                        ?: add_run(gathering, file->name, 0, ((struct file *)file)->size);
    if (error)
        return error;
    struct run *runs = BUFFER_ITEMS(&output->runs, struct run);
    size_t count = BUFFER_COUNT(&output->runs, struct run);
    if (!runs_are_sorted(&output->runs))
        qsort(runs, count, sizeof *runs, compare_runs);
    for (size_t i = 0; i < count; i++) {
        bool continues = i && runs[i].partition == runs[i - 1].partition;
        if (continues && runs[i].file != runs[i - 1].file)
            return refuse(EINVAL, "'%s' and '%s' both hold partition %u; keep one",
                          output_file(output, &runs[i - 1])->object.name,
                          output_file(output, &runs[i])->object.name, (unsigned)runs[i].partition);
        output->row.blocks += !continues;
        output->row.bytes += runs[i].size;
    }
    return 0;
}

static uint64_t partition_of(const void *run)
{
    return ((const struct run *)run)->partition;
}

/* NULL if the partition has none. */
static const struct run *first_run(const struct output *output, uint32_t partition)
{
    const struct run *runs = BUFFER_ITEMS(&output->runs, struct run);
    size_t place = buffer_search(&output->runs, sizeof *runs, partition_of, partition);
    bool is_found =
        place < BUFFER_COUNT(&output->runs, struct run) && runs[place].partition == partition;
    return is_found ? &runs[place] : NULL;
}

static bool parse_checksum(char *text, struct given_checksum *given)
{
    char *colon = strchr(text, ':');
    if (!colon)
        return false;
    *colon = '\0';
    const char *name = lines_trim(text), *digits = lines_trim(colon + 1);
    while (given->algorithm < CHECKSUM_COUNT &&
           strcasecmp(name, checksum_names[given->algorithm]) != 0)
        given->algorithm++;
    char *end;
    unsigned long long value = strtoull(digits, &end, 16);
    given->value = value;
    return given->algorithm < CHECKSUM_COUNT && isxdigit((unsigned char)*digits) && !*end &&
           value <= UINT32_MAX;
}

static int sum_block(struct gathering *gathering, uint32_t partition, enum checksum algorithm,
                     uint32_t *sum)
{
    struct output *output = gathering->output;
    const struct run *run = first_run(output, partition);
    *sum = checksum_of_nothing(algorithm);
    if (!run)
        return 0;
    struct known_sums *known = &gathering->sums[run - BUFFER_ITEMS(&output->runs, struct run)];
    if (known->is_known[algorithm]) {
        *sum = known->values[algorithm];
        return 0;
    }
    int error = 0;
    for (const struct run *end = output_block_end(output, run); run != end && !error; run++)
        error = file_checksum(output_file(output, run), &output->cursor, run->offset, run->size,
                              algorithm, sum);
    known->values[algorithm] = *sum;
    known->is_known[algorithm] = true;
    return error;
}

static int check_checksum_line(void *context, char *line)
{
    struct gathering *gathering = context;
    struct output *output = gathering->output;
    char *text = split(line);
    uint64_t partition;
    const char *extension;
    struct given_checksum given = {0};
    if (!*line && !*text)
        return 0;
    if (!name_is_partition(line, &partition, &extension) || !parse_checksum(text, &given))
        return refuse(EINVAL, "it is not PARTITION ALGORITHM:HEX; use crc32c, crc32 or adler32, "
                              "and start any title with #");
    uint32_t sum = 0;
    given.partition = partition;
    int error = check_range(gathering, line, partition)
                    ?: sum_block(gathering, partition, given.algorithm, &sum);
    if (!error && sum != given.value)
        return refuse(EBADMSG, "partition %u has %s %08x, not %08x; write it again",
                      given.partition, checksum_names[given.algorithm], sum, given.value);
    return error ?: buffer_append(&output->checksums, &given, sizeof given);
}

static int gather_checksums(struct gathering *gathering)
{
    struct output *output = gathering->output;
    struct file *file = file_named(output->attempt, ".checksums");
    if (!file)
        return 0;
    struct known_sums *sums = calloc(BUFFER_COUNT(&output->runs, struct run) + 1, sizeof *sums);
    gathering->sums = sums;
    int error = sums ? each_line(gathering, file, check_checksum_line) : out_of_memory();
    free(sums);
    output->row.checksums = BUFFER_COUNT(&output->checksums, struct given_checksum);
    return error;
}

static int gather_header(struct output *output)
{
    struct file *file = file_named(output->attempt, ".header");
    if (!file || !file->size)
        return 0;
    int error = check_control_size(file, HEADER_SIZE_MAX);
    char *bytes = error ? NULL : buffer_extend(&output->header, file->size);
    if (!bytes)
        return error ?: out_of_memory();
    ssize_t size = file_read(file, 0, file->size, bytes);
    if (size < 0)
        return size;
    if (output->row.blocks && format_of(output->extension) != FORMAT_LINES)
        output->exact_header = XXH3_64bits(bytes, size);
    while (size && (bytes[size - 1] == '\n' || bytes[size - 1] == '\r'))
        size--;
    const struct keys *keys = &output->attempt->object.catalog->data.keys;
    return keys_conceal(keys, XXH3_64bits(bytes, size), &output->row.header_digest)
               ?: keys_encrypt(keys, parent_folder(output->attempt)->row, &output->header);
}

/* One block's runs, and the last one that was read. */
struct block_reading {
    const struct output *output;
    const struct run *first, *end, *run;
    uint64_t run_start; /* in the block */
};

static ssize_t read_block_runs(struct source *source, void *bytes, size_t size)
{
    struct block_reading *reading = source->context;
    if (source->offset < reading->run_start) {
        reading->run = reading->first;
        reading->run_start = 0;
    }
    size_t done = 0;
    while (done < size && reading->run < reading->end) {
        const struct run *run = reading->run;
        uint64_t within = source->offset - reading->run_start;
        if (within >= run->size) {
            reading->run_start += reading->run++->size;
            continue;
        }
        ssize_t step = file_read(output_file(reading->output, run), run->offset + within,
                                 MIN(size - done, run->size - within), (char *)bytes + done);
        if (step < 0)
            return step;
        done += step;
        source->offset += step;
    }
    return done;
}

/* Only unpacking shows whether compressed text ends its last line, or is cut short. */
static int gather_line_ends(struct output *output)
{
    if (format_of(output->extension) != FORMAT_COMPRESSED || !format_is_text(output->extension))
        return 0;
    const struct run *run = BUFFER_ITEMS(&output->runs, struct run);
    for (int64_t i = 0; i < output->row.blocks; i++) {
        struct block_reading reading = {
            .output = output, .first = run, .run = run, .end = output_block_end(output, run)};
        char name[32];
        snprintf(name, sizeof name, "partition %u", (unsigned)run->partition);
        struct source source = {.name = name, .read = read_block_runs, .context = &reading};
        bool ends_line = true, has_bytes = false;
        for (; run < reading.end; run++)
            has_bytes |= run->size != 0;
        int error =
            has_bytes ? format_unpack_text(output->extension, &source, UINT64_MAX, &ends_line) : 0;
        if (error)
            return error;
        buffer_append(&output->line_ends, &ends_line, sizeof ends_line);
    }
    return buffer_status(&output->line_ends);
}

/* The sums of all the blocks in a row. Stretches that were written whole need no reading. */
static int sum_blocks(struct output *output, struct content_sums *sums)
{
    const struct run *run = BUFFER_ITEMS(&output->runs, struct run);
    size_t count = BUFFER_COUNT(&output->runs, struct run);
    int error = 0;
    for (size_t first = 0, next; first < count && !error; first = next) {
        uint64_t size = run[first].size;
        for (next = first + 1; next < count && run[next].file == run[first].file &&
                               run[next].offset == run[first].offset + size;
             next++)
            size += run[next].size;
        error = file_sum_content(output_file(output, &run[first]), &output->cursor,
                                 run[first].offset, size, sums);
    }
    return error;
}

/* The same for the files as they are. */
static int sum_files(struct output *output, struct content_sums *sums)
{
    BUFFER_FOREACH(struct file *, file, &output->files) {
        int error = file_sum_content(*file, &output->cursor, 0, (*file)->size, sums);
        if (error)
            return error;
    }
    return 0;
}

static uint64_t mix(uint64_t hash, uint64_t first, uint64_t second)
{
    uint64_t values[] = {hash, first, second};
    return XXH3_64bits(values, sizeof values);
}

/* What a later commit of this map must match. It depends on the blocks alone, however they were
 * written, except that a scattered .data must be scattered alike: putting it in order would mean
 * reading all of it again. */
static int compute_digest(struct output *output)
{
    uint64_t hash =
        output->row.bytes ? XXH3_64bits(output->extension, strlen(output->extension)) : 0;
    uint64_t block_size = 0;
    BUFFER_FOREACH(const struct run, run, &output->runs) {
        block_size += run->size;
        bool is_last = (const char *)(run + 1) == output->runs.data + output->runs.size ||
                       run[1].partition != run->partition;
        if (output->is_scattered)
            hash = mix(hash, run->offset, run->size);
        if (is_last && block_size)
            hash = mix(hash, run->partition, block_size);
        block_size = is_last ? 0 : block_size;
    }
    struct content_sums sums = {0};
    int error = output->is_scattered ? sum_files(output, &sums) : sum_blocks(output, &sums);
    if (error)
        return error;
    hash = mix(hash, sums.crc32, output->row.header_digest ^ output->exact_header);
    const struct keys *keys = &output->attempt->object.catalog->data.keys;
    if ((error = keys_conceal(keys, hash, &output->format_1_digest)))
        return error;
    /* The CRC-32 alone is the same for all data that ends in its own CRC-32, as gzip's does. */
    output->row.digest_format = DIGEST_FORMAT;
    return keys_conceal(keys, mix(hash, sums.crc64, 0), &output->row.digest);
}

static uint64_t partition_limit(const struct attempt *attempt)
{
    uint64_t limit = PARTITION_MAX + 1;
    if (!attempt->slot)
        return limit;
    /* UNSET is the largest unsigned number. */
    return MIN(MIN(limit, (uint64_t)attempt->partitions), (uint64_t)attempt->settings.partitions);
}

int output_gather(struct output *output, struct attempt *attempt)
{
    output->attempt = attempt;
    output->cursor.file = attempt->log;
    output->row.extension = output->extension;
    struct gathering gathering = {.output = output, .partition_limit = partition_limit(attempt)};
    bool declares = attempt->partitions != UNSET || attempt->settings.partitions != UNSET;
    output->row.partitions = attempt->slot && declares ? gathering.partition_limit : 0;
    int error = gather_runs(&gathering) ?: gather_header(output);
    return error ?: gather_checksums(&gathering) ?: gather_line_ends(output) ?: compute_digest(output);
}

bool output_has_header_of(const struct output *output, const struct folder *shuffle)
{
    if (output->row.header_digest != shuffle->header_digest)
        return false;
    AUTO_BUFFER header = {0};
    return !output->exact_header ||
           (!buffer_append(&header, shuffle->header.data, shuffle->header.size) &&
            !keys_decrypt(&shuffle->object.catalog->data.keys, shuffle->row, &header) &&
            XXH3_64bits(header.data, header.size) == output->exact_header);
}

void output_free(struct output *output)
{
    datafile_cursor_free(&output->cursor);
    buffer_free(&output->files);
    buffer_free(&output->runs);
    buffer_free(&output->checksums);
    buffer_free(&output->line_ends);
    buffer_free(&output->header);
}
