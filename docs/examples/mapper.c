/* usage: shufflefs map SHUFFLE_DIR MAP -- ./mapper <LINES
 * Sends equal lines to the same partition, through two files however many partitions there are. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { PARTITIONS = 200, RUN_SIZE = 4096, WRITE_SIZE = 1 << 20 };

static struct run {
    size_t length;
    char bytes[RUN_SIZE];
} runs[PARTITIONS];

static FILE *data, *index_file;

/* O_DIRECT saves a copy through the page cache. Each write then goes to the daemon, so the stream
 * gets a large buffer. */
static FILE *create_direct(const char *name, char buffer[WRITE_SIZE])
{
    int descriptor = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_DIRECT, 0666);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!file || setvbuf(file, buffer, _IOFBF, WRITE_SIZE))
        err(1, "cannot create %s", name);
    return file;
}

/* A partition may appear in .index any number of times: its runs are joined in order. */
static void write_run(size_t partition)
{
    struct run *run = &runs[partition];
    if (run->length == 0)
        return;
    if (fwrite(run->bytes, run->length, 1, data) != 1 ||
        fprintf(index_file, "%zu.txt %zu\n", partition, run->length) < 0)
        err(1, "cannot write to the attempt");
    run->length = 0;
}

static void append(size_t partition, char byte)
{
    struct run *run = &runs[partition];
    run->bytes[run->length++] = byte;
    if (run->length == RUN_SIZE)
        write_run(partition);
}

int main(void)
{
    const char *attempt = getenv("SHUFFLEFS_ATTEMPT");
    if (!attempt)
        errx(2, "run this under shufflefs map");
    if (chdir(attempt) < 0)
        err(1, "%s", attempt);
    /* A buffer that starts on a page goes in one request. */
    static _Alignas(4096) char buffers[2][WRITE_SIZE];
    data = create_direct(".data", buffers[0]);
    index_file = create_direct(".index", buffers[1]);

    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        length -= line[length - 1] == '\n';
        size_t partition = crc32_z(0, (const Bytef *)line, length) % PARTITIONS;
        for (ssize_t i = 0; i < length; i++)
            append(partition, line[i]);
        append(partition, '\n');
    }
    if (!feof(stdin))
        err(1, "cannot read the input");
    free(line);

    for (size_t partition = 0; partition < PARTITIONS; partition++)
        write_run(partition);
    if (fclose(data) || fclose(index_file))
        err(1, "cannot write to the attempt");
    return 0;
}
