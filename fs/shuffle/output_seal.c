/* Writing a map's index: see fs/datafile/format.h for the format. */
#include <sys/stat.h>

#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/names.h"
#include "fs/shuffle/output.h"

enum { TOLERATED_WASTE = 64 * 1024 };

/* Some of a block's bytes, in the log. */
struct stretch {
    uint64_t block, at, size;
};

struct sealing {
    struct output *output;
    struct datafile *log;
    bool copies;
    struct buffer runs; /* struct block_run, of the block in hand */
    struct buffer index;
    struct buffer stretches; /* struct stretch, if the log is compressed */
    uint64_t size;           /* of the block in hand */
};

static int count_stored(void *total, uint64_t at, uint64_t size)
{
    *(uint64_t *)total += at == IN_HOLE ? 0 : size;
    return 0;
}

/* Overwritten bytes, deleted files and checkpoints' padding stay in the log. */
static bool is_worth_copying(const struct output *output)
{
    uint64_t live = 0;
    BUFFER_FOREACH(struct file *, file, &output->files)
        file_each_piece(*file, 0, (*file)->size, count_stored, &live);
    uint64_t waste = datafile_size(output->attempt->log) - live;
    return waste > TOLERATED_WASTE && waste > live / 4;
}

static int copy_bytes(struct sealing *sealing, uint64_t at, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        const char *bytes;
        ssize_t step =
            datafile_cursor_peek(&sealing->output->cursor, at + done, size - done, &bytes);
        int error = step < 0 ? step : datafile_append(sealing->log, bytes, step);
        if (error)
            return error;
        done += step;
    }
    return 0;
}

static int add_piece(void *context, uint64_t at, uint64_t size)
{
    struct sealing *sealing = context;
    if (sealing->copies && at != IN_HOLE) {
        uint64_t from = at;
        at = datafile_size(sealing->log);
        int error = copy_bytes(sealing, from, size);
        if (error)
            return error;
    }
    if (datafile_options(sealing->log)->compression && at != IN_HOLE)
        buffer_append(&sealing->stretches,
                      &(struct stretch){BUFFER_COUNT(&sealing->index, struct block), at, size},
                      sizeof(struct stretch));
    sealing->size += size;
    size_t count = BUFFER_COUNT(&sealing->runs, struct block_run);
    if (count) {
        struct block_run *last = BUFFER_ITEMS(&sealing->runs, struct block_run) + count - 1;
        uint64_t last_size = last->end - (count > 1 ? last[-1].end : 0);
        if (at == (last->at == IN_HOLE ? IN_HOLE : last->at + last_size)) {
            last->end = sealing->size;
            return 0;
        }
    }
    return buffer_append(&sealing->runs, &(struct block_run){sealing->size, at},
                         sizeof(struct block_run));
}

static int note_line_end(void *block, const char *bytes, size_t size)
{
    ((struct block *)block)->ends_line = bytes[size - 1] == '\n';
    return 0;
}

/* A map's blocks share one owner. A file of another's keeps only the owner's permissions. */
static mode_t mode_of(const struct map_row *row, const struct owner *owner)
{
    bool is_shared = owner->uid == row->block_uid && owner->gid == row->block_gid;
    return S_IRUSR | S_IWUSR | (owner->mode & (is_shared ? ACCESSPERMS : S_IRWXU));
}

static int add_block(struct sealing *sealing, const struct run *first, const struct run *end,
                     bool is_text)
{
    struct output *output = sealing->output;
    struct file *file = output_file(output, first);
    const struct run *last = NULL;
    int error = 0;
    buffer_truncate(&sealing->runs, 0);
    sealing->size = 0;
    for (const struct run *run = first; run < end && !error; run++) {
        error = file_each_piece(file, run->offset, run->size, add_piece, sealing);
        last = run->size ? run : last;
    }
    struct block block = {.partition = first->partition,
                          .size = sealing->size,
                          .mode = mode_of(&output->row, &file->object.owner)};
    if (output->line_ends.size)
        block.ends_line =
            BUFFER_ITEMS(&output->line_ends, bool)[BUFFER_COUNT(&sealing->index, struct block)];
    if (!error && last && is_text)
        error = file_scan(file, &output->cursor, last->offset + last->size - 1, 1, note_line_end,
                          &block);
    uint64_t count = BUFFER_COUNT(&sealing->runs, struct block_run);
    if (!error && count) {
        uint64_t at = BUFFER_ITEMS(&sealing->runs, struct block_run)->at;
        block.has_runs = count > 1 || at == IN_HOLE;
        block.at = block.has_runs ? datafile_size(sealing->log) : at;
    }
    if (block.has_runs)
        error = index_append_runs(sealing->log, &sealing->runs);
    return error ?: buffer_append(&sealing->index, &block, sizeof block);
}

static int write_index(struct sealing *sealing)
{
    struct output *output = sealing->output;
    struct datafile *log = sealing->log;
    bool is_text = format_of(output->extension) == FORMAT_LINES;
    const struct run *run = BUFFER_ITEMS(&output->runs, struct run);
    const struct owner *owner = run ? &output_file(output, run)->object.owner : &output->row.owner;
    output->row.block_uid = owner->uid;
    output->row.block_gid = owner->gid;
    const struct file *header = file_named(output->attempt, ".header");
    output->row.header_mode = header ? mode_of(&output->row, &header->object.owner) : 0;
    int error = 0;
    for (int64_t i = 0; run && i < output->row.blocks && !error; i++) {
        const struct run *end = output_block_end(output, run);
        error = add_block(sealing, run, end, is_text);
        run = end;
    }
    output->row.index_at = datafile_size(log);
    if (!error)
        error = index_append(log, &sealing->index, &output->checksums);
    return error ?: buffer_status(&sealing->stretches) ?: datafile_finish(log);
}

/* Blocks compress unequally, so in a compressed map each has [size, stored size]. */
static int format_sizes(const struct sealing *sealing, struct buffer *sizes)
{
    const struct stretch *stretches = BUFFER_ITEMS(&sealing->stretches, struct stretch);
    size_t next = 0, number = 0, count = BUFFER_COUNT(&sealing->stretches, struct stretch);
    bool is_compressed = datafile_options(sealing->log)->compression;
    buffer_append(sizes, "{", 1);
    BUFFER_FOREACH(const struct block, block, &sealing->index) {
        bool is_first = sizes->size == 1;
        buffer_append(sizes, is_first ? "\"" : ",\"", is_first ? 1 : 2);
        text_append_number(sizes, block->partition);
        buffer_append(sizes, "\":[", is_compressed ? 3 : 2);
        text_append_number(sizes, block->size);
        if (!is_compressed)
            continue;
        double stored = 0;
        for (; next < count && stretches[next].block == number; next++)
            stored += datafile_share(sealing->log, stretches[next].at, stretches[next].size);
        number++;
        buffer_append(sizes, ",", 1);
        text_append_number(sizes, (uint64_t)stored + (stored > 0));
        buffer_append(sizes, "]", 1);
    }
    return buffer_append(sizes, "}", 1);
}

int output_seal(struct output *output, struct datafile **sealed, struct buffer *sizes)
{
    struct datafile *own = output->attempt->log;
    struct sealing sealing = {.output = output, .copies = is_worth_copying(output)};
    struct datafile_options copy = *datafile_options(own);
    copy.id = sealing.copies ? datafile_new_id(copy.context) : 0;
    struct datafile *log = sealing.log = *sealed =
        sealing.copies ? datafile_new(copy) : datafile_hold(own);
    if (!log)
        return out_of_memory();
    int error = write_index(&sealing) ?: format_sizes(&sealing, sizes) ?: datafile_seal(log);
    buffer_free(&sealing.stretches);
    buffer_free(&sealing.runs);
    buffer_free(&sealing.index);
    output->row.datafile = datafile_options(log)->id;
    output->row.compression = datafile_options(log)->compression;
    output->row.data_size = datafile_written(log).size;
    output->row.data_stored = datafile_written(log).stored;
    output->row.table_checksum = datafile_table_checksum(log);
    output->row.stored_bytes = datafile_footprint(log);
    return error;
}
