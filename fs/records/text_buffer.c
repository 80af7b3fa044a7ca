#include "fs/records/text_buffer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "fs/base/error.h"
#include "fs/records/lines.h"
#include "fs/records/window.h"

/* A converted character may reach past the capacity, and a newline may follow it. */
enum { SLACK = DECODER_READ_MIN + 1 + 2 * WINDOW };

static int resize(struct text_buffer *text, size_t capacity)
{
    size_t size = text->bytes ? text->end - text->bytes : 0;
    char *bytes = realloc(text->bytes, capacity + SLACK);
    if (!bytes)
        return out_of_memory();
    text->at = text->limit = text->bytes = bytes;
    text->end = bytes + size;
    text->capacity = capacity;
    return 0;
}

void text_buffer_swap(struct text_buffer *text, const char *start, const char *end)
{
    for (char *at = text->bytes + (start - text->bytes); at < end; at++)
        *at = (char)(*at ^ (*at == '\r' || *at == '\n' ? '\r' ^ '\n' : 0));
}

/* Gives the last line its newline, and sets `limit`. */
static void finish_lines(struct text_buffer *text)
{
    size_t size = text->end - text->bytes;
    if (text->ended && size && text->bytes[size - 1] != '\n') {
        text->bytes[size++] = '\n';
        text->added_newline = true;
    }
    memset(text->bytes + size, 0, 2 * (size_t)WINDOW);
    const char *last_newline = memrchr(text->bytes, '\n', size);
    text->end = text->bytes + size;
    text->limit = last_newline ? last_newline + 1 : text->bytes;
}

static int fill(struct text_buffer *text)
{
    for (size_t size; (size = text->end - text->bytes) < text->capacity && !text->ended;) {
        size_t room = text->capacity - size;
        if (text->decoder.encoding)
            room = MAX(room, (size_t)DECODER_READ_MIN);
        ssize_t got = decoder_read(&text->decoder, text->bytes + size, room);
        if (got == -EILSEQ) {
            text_buffer_advance(text, text->end);
            return -EINVAL;
        }
        if (got < 0)
            return got;
        if (text->swaps_line_ends)
            text_buffer_swap(text, text->end, text->end + got);
        text->end += got;
        text->ended = !got;
    }
    finish_lines(text);
    return 0;
}

int text_buffer_start(struct text_buffer *text, size_t capacity, size_t capacity_max)
{
    text->capacity_max = capacity_max;
    text->line = 1;
    return resize(text, MIN(capacity, capacity_max)) < 0 ? -ENOMEM : fill(text);
}

int text_buffer_refill(struct text_buffer *text)
{
    size_t kept = text->end - text->at;
    if (kept >= text->capacity_max)
        return -EMSGSIZE;
    text->offset += text->at - text->bytes;
    memmove(text->bytes, text->at, kept);
    text->at = text->bytes;
    text->end = text->bytes + kept;
    if (kept >= text->capacity && resize(text, MIN(2 * text->capacity, text->capacity_max)) < 0)
        return -ENOMEM;
    return fill(text);
}

void text_buffer_advance(struct text_buffer *text, const char *to)
{
    text->line += count_bytes(text->at, to, '\n');
    text->at = to;
}

int text_buffer_skip_lines(struct text_buffer *text, uint64_t count)
{
    while (count && (text->at < text->limit || !text->ended)) {
        if (text->at < text->limit) {
            text->at = skip_line(text->at);
            text->line++;
            count--;
            continue;
        }
        /* One byte stays, so that a last line without a newline gets one. */
        text->at = MAX(text->at, text->end - 1);
        int result = text_buffer_refill(text);
        if (result < 0)
            return result;
    }
    return 0;
}

void text_buffer_end_lines_at_cr(struct text_buffer *text)
{
    text->end -= text->added_newline;
    text->added_newline = false;
    text->swaps_line_ends = true;
    text_buffer_swap(text, text->bytes, text->end);
    finish_lines(text);
}

uint64_t text_buffer_offset(const struct text_buffer *text)
{
    return text->offset + (text->at - text->bytes) - (text->added_newline && text->at == text->end);
}

void text_buffer_close(struct text_buffer *text)
{
    decoder_close(&text->decoder);
    free(text->bytes);
}
