#include "fs/engine/commit/line_ends.h"

#include "fs/engine/model/extension.h"

/* This reads one block's chunks as a source of bytes. */
struct block_reading {
    const struct layout *layout;
    struct chunk_span block;
    const struct chunk *chunk; /* This is the one that was read last. */
    uint64_t chunk_start;      /* This is where it starts in the block. */
};

static ssize_t read_chunks(struct source *source, void *bytes, size_t size)
{
    struct block_reading *reading = source->context;
    if (source->offset < reading->chunk_start) {
        reading->chunk = reading->block.first;
        reading->chunk_start = 0;
    }
    size_t done = 0;
    while (done < size && reading->chunk < reading->block.end) {
        const struct chunk *chunk = reading->chunk;
        uint64_t within = source->offset - reading->chunk_start;
        if (within >= chunk->size) {
            reading->chunk_start += reading->chunk++->size;
            continue;
        }
        ssize_t step =
            file_read_locked(chunk_file(reading->layout, chunk), chunk->offset + within,
                             MIN(size - done, chunk->size - within), (char *)bytes + done);
        if (step < 0)
            return step;
        done += step;
        source->offset += step;
    }
    return done;
}

static int unpack_block(const struct layout *layout, struct chunk_span block, bool *ends_line)
{
    char name[32];
    snprintf(name, sizeof name, "partition %u", (unsigned)block.first->partition);
    struct block_reading reading = {.layout = layout, .block = block, .chunk = block.first};
    struct source source = {.name = name, .read = read_chunks, .context = &reading};
    return format_unpack_text(layout->extension, &source, UINT64_MAX, ends_line);
}

static int note_last_byte(void *ends_line, const char *bytes, size_t size)
{
    *(bool *)ends_line = bytes[size - 1] == '\n';
    return 0;
}

int line_ends_gather(struct layout *layout)
{
    if (!format_is_text(layout->extension))
        return 0;
    bool is_compressed = format_of(layout->extension) == FORMAT_COMPRESSED;
    FOREACH_BLOCK(block, layout) {
        const struct chunk *last = block.end - 1;
        while (last > block.first && !last->size)
            last--;
        bool ends_line = false;
        int error = 0;
        if (last->size && is_compressed)
            error = unpack_block(layout, block, &ends_line);
        else if (last->size)
            error = file_scan(chunk_file(layout, last), &layout->cursor,
                              last->offset + last->size - 1, 1, note_last_byte, &ends_line);
        if (error || (error = vector_push(&layout->ends_line, ends_line)))
            return error;
    }
    return 0;
}
