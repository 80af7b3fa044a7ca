/* A layout says which bytes of a draft's files make each block. The draft's lock is held. */
#pragma once

#include "fs/engine/model/table_text.h"
#include "fs/engine/source/source.h"
#include "fs/engine/write/file.h"

/* A strip is a range of a file that belongs to a partition: a whole file, or one line of .index. */
struct strip {
    uint64_t partition : 24, size : 40;
    uint64_t offset : 40, file : 24; /* `file` is an index into the layout's files. */
};

typedef VECTOR_OF(struct strip) strip_vector;

/* Some of a block's strips, from `first` up to but not including `end`. */
struct strip_span {
    struct strip *first, *end;
};

struct layout {
    struct draft *draft;
    struct datafile_cursor cursor;
    uint64_t partition_limit;
    VECTOR_OF(struct file *) files;
    strip_vector strips; /* They are in order of partition, and then as written. */
    checksum_vector checksums;
    VECTOR_OF(bool) ends_line; /* It has an item for each block, or none unless they are text. */
    uint64_t blocks, bytes;
    bool is_scattered;    /* .data was not in order of partition. */
    bool has_folders;     /* Some of the files are in partition folders. */
    bool is_edited;       /* The blocks lack something that was written, or have line ends added. */
    enum newline newline; /* It is known only for CSV and TSV. */
    struct file *line_end; /* It is referenced, or NULL. It goes between files that need one. */
    char extension[EXTENSION_LENGTH_MAX + 1];
};

/* The caller has set the first two fields. `partitions` is how many were declared, or UNSET. */
int layout_gather(struct layout *layout, int64_t partitions);
/* Fills the row's totals, extension and block owner. The row's own owner has been set. */
void layout_describe(const struct layout *layout, struct map_row *row);
void layout_free(struct layout *layout);

/* Gives the block after `block`, or the first for a zeroed one. Past the last, `first` is NULL. */
struct strip_span layout_next_block(const struct layout *layout, struct strip_span block);

#define FOREACH_BLOCK(each, layout)                                                                \
    for (struct strip_span(each) = layout_next_block(layout, (struct strip_span){0});              \
         (each).first; (each) = layout_next_block(layout, each))

static inline struct file *strip_file(const struct layout *layout, const struct strip *strip)
{
    return layout->files.items[strip->file];
}

uint64_t span_size(struct strip_span span);

/* Gives the mode that readers see for the bytes of this file, once the row is described. */
mode_t layout_mode(const struct map_row *row, const struct file *file);

/* These help to read control files. The first gives -ERANGE outside the declared partitions. */
int layout_check_partition(const struct layout *layout, const char *name, uint64_t partition);
int control_file_check_size(const struct file *file, int limit);
/* Calls `visit` with the two fields of each line that has any. */
typedef int fields_visitor(void *context, char *first, char *rest);
int control_file_each_line(struct layout *layout, struct file *file, fields_visitor *visit,
                           void *context);
