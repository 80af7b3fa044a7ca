/* `shufflefs map --key`: from the files or the command's output, through fs/records, to the
 * attempt. */
#include "fs/cli/map.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/io.h"
#include "fs/cli/progress.h"
#include "fs/client/input.h"
#include "fs/records/reader.h"

struct feed {
    struct map_run *run;
    struct record_reader reader;
    struct progress progress;
    bool from_pipe; /* any of the inputs */
    /* The input being read: */
    int input;
    const char *name;
};

static bool is_standard_input(const char *path)
{
    return !strcmp(path, "-");
}

int map_check_files(const struct map_options *options)
{
    for (int i = 0; i < options->file_count; i++)
        if (!is_standard_input(options->files[i]) && access(options->files[i], R_OK) < 0)
            return system_error("read %s", options->files[i]);
    return 0;
}

/* 0 unless all the input is in regular files. */
static uint64_t total_size(const struct map_options *options)
{
    uint64_t total = 0;
    for (int i = 0; i < options->file_count; i++) {
        struct stat attributes;
        const char *path = options->files[i];
        if ((is_standard_input(path) ? fstat(STDIN_FILENO, &attributes)
                                     : stat(path, &attributes)) ||
            !S_ISREG(attributes.st_mode))
            return 0;
        total += attributes.st_size;
    }
    return total;
}

static ssize_t read_input(void *context, void *bytes, size_t size)
{
    struct feed *feed = context;
    ssize_t got;
    do {
        progress_update(&feed->progress, feed->reader.records);
        got = supervisor_read(feed->run->supervisor, feed->input, feed->name, bytes, size,
                              feed->progress.on_terminal ? PROGRESS_PERIOD_MS : -1);
    } while (got == -ETIMEDOUT && feed->progress.on_terminal);
    feed->run->input_ended = !got;
    if (got > 0)
        feed->progress.bytes += got;
    return got;
}

static int read_records(struct feed *feed, int input, const char *name)
{
    struct stat attributes;
    feed->from_pipe |= fstat(input, &attributes) < 0 || !S_ISREG(attributes.st_mode);
    feed->input = input;
    feed->name = name;
    return record_reader_read(&feed->reader, &(struct record_source){name, read_input, feed});
}

static int read_files(struct feed *feed)
{
    const struct map_options *options = &feed->run->options;
    int result = 0;
    for (int i = 0; i < options->file_count && !result; i++) {
        const char *path = options->files[i];
        AUTO_CLOSE int input = input_open(path);
        result = input < 0
                     ? input
                     : read_records(feed, input, is_standard_input(path) ? "standard input" : path);
    }
    return result;
}

/* Errors from close need no check here: any failed write fails the commit. */
static int partition(struct feed *feed, int command_output)
{
    struct map_run *run = feed->run;
    const struct map_options *options = &run->options;
    AUTO_CLOSE int data = client_attempt_create(&run->attempt, ".data");
    AUTO_CLOSE int index = data < 0 ? data : client_attempt_create(&run->attempt, ".index");
    if (index < 0)
        return index;
    struct partitioner partitioner;
    struct run_files files = {data, index, format_name(options->records.format)};
    int result = partitioner_open(&partitioner, run->partitions, &files);
    if (!result)
        partitioner_expect(&partitioner, feed->progress.total_bytes);
    record_reader_init(&feed->reader, &options->records, &partitioner);
    if (!result && options->command) {
        AUTO_BUFFER name = {0};
        buffer_printf(&name, "output of %s", options->command[0]);
        result = read_records(feed, command_output, buffer_text(&name));
    } else if (!result) {
        result = read_files(feed);
    }
    if (!result)
        result = partitioner_finish(&partitioner);
    partitioner_close(&partitioner);
    const struct buffer *header = &feed->reader.header.line;
    if (!result && header->size)
        result = client_attempt_write_file(&run->attempt, ".header", header->data, header->size);
    /* An empty file hides no error as an empty pipe may, unless it should have had a header. */
    run->produced =
        feed->reader.records || header->size || (!feed->from_pipe && !options->records.header);
    record_reader_free(&feed->reader);
    return result;
}

int map_write_records(struct map_run *run)
{
    struct feed feed = {.run = run};
    progress_start(&feed.progress, run->options.map, total_size(&run->options));
    int result = partition(&feed, run->command_output);
    progress_end(&feed.progress);
    return result;
}
