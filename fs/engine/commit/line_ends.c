#include "fs/engine/commit/line_ends.h"

#include "fs/engine/commit/portion.h"
#include "fs/engine/model/extension.h"

struct gathering {
    struct layout *layout;
    struct strip_span witness; /* This portion showed the layout's line end. */
    number_vector gaps;        /* A line end is needed before each of these strips. */
};

static int note_newline(struct gathering *gathering, struct strip_span portion,
                        enum newline newline)
{
    struct layout *layout = gathering->layout;
    if (!newline || newline == layout->newline || !format_is_table(layout->extension))
        return 0;
    if (gathering->witness.first)
        return refuse(EINVAL,
                      "%s ends its lines in %s and %s in %s, which table readers refuse in one "
                      "file; write one kind",
                      portion_name(layout, gathering->witness).text, newline_name(layout->newline),
                      portion_name(layout, portion).text, newline_name(newline));
    layout->newline = newline;
    gathering->witness = portion;
    return 0;
}

static int scan_blocks(struct gathering *gathering)
{
    struct layout *layout = gathering->layout;
    struct strip_span portion = portion_next(layout, (struct strip_span){0});
    FOREACH_BLOCK(block, layout) {
        struct text_scan scan = {0};
        int error = 0;
        for (; !error && portion.first && portion.first < block.end;
             portion = portion_next(layout, portion)) {
            if (!text_scan_ends_line(&scan))
                error = vector_push(&gathering->gaps, portion.first - layout->strips.items);
            scan = (struct text_scan){0};
            if (!error && !(error = portion_scan_ends(layout, portion, &scan)))
                error = note_newline(gathering, portion, text_scan_newline(&scan));
        }
        if (error || (error = vector_push(&layout->ends_line, text_scan_ends_line(&scan))))
            return error;
    }
    return 0;
}

static int fill_gaps(struct layout *layout, const number_vector *gaps)
{
    struct line_end line_end = format_line_end(layout->extension, layout->newline);
    size_t unmoved = layout->strips.count;
    int error = file_new_unnamed(layout->draft, line_end.bytes, line_end.size, &layout->line_end);
    if (error || (error = vector_push(&layout->files, layout->line_end)))
        return error;
    if (!vector_extend(&layout->strips, gaps->count))
        return out_of_memory();
    struct strip *strips = layout->strips.items;
    for (size_t shift = gaps->count; shift > 0; shift--) {
        size_t at = gaps->items[shift - 1];
        memmove(strips + at + shift, strips + at, (unmoved - at) * sizeof *strips);
        strips[at + shift - 1] = (struct strip){.partition = strips[at + shift].partition,
                                                .size = line_end.size,
                                                .file = layout->files.count - 1};
        unmoved = at;
    }
    layout->bytes += gaps->count * line_end.size;
    layout->is_edited = true;
    return 0;
}

int line_ends_gather(struct layout *layout, enum newline fallback)
{
    if (!format_is_text(layout->extension))
        return 0;
    struct gathering gathering = {.layout = layout};
    int error = scan_blocks(&gathering);
    AUTO_VECTOR number_vector gaps = gathering.gaps;
    if (error || !gaps.count)
        return error;
    if (!layout->newline && format_is_table(layout->extension))
        layout->newline = fallback ? fallback : NEWLINE_LF;
    return fill_gaps(layout, &gaps);
}
