#include "fs/engine/commit/layout.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/names.h"
#include "fs/base/text.h"
#include "fs/engine/commit/partition_folder.h"
#include "fs/engine/settings/lines.h"

/* Spreadsheets and other programs put these between two fields. */
#define SEPARATORS " \t,;"

struct destination {
    uint64_t partition;
    const char *extension;
};

int layout_check_partition(const struct layout *layout, const char *name, uint64_t partition)
{
    if (partition < layout->partition_limit)
        return 0;
    return refuse(ERANGE, "partition '%.80s' is outside 0 to %llu; write a lower one%s", name,
                  (unsigned long long)layout->partition_limit - 1,
                  layout->partition_limit > PARTITION_MAX ? "" : ", or declare more partitions");
}

int control_file_check_size(const struct file *file, int limit)
{
    if (file->size <= (uint64_t)limit)
        return 0;
    return refuse(EFBIG, "%s is larger than %d bytes, which is the limit; shorten it",
                  file->object.name, limit);
}

struct field_reading {
    fields_visitor *visit;
    void *context;
};

static int split_fields(void *context, char *line)
{
    struct field_reading *reading = context;
    char *rest = lines_drop_comment(line);
    rest += strcspn(rest, SEPARATORS);
    if (*rest)
        *rest++ = '\0';
    rest += strspn(rest, SEPARATORS);
    return *line || *rest ? reading->visit(reading->context, line, rest) : 0;
}

static int feed_lines(void *lines, const char *bytes, size_t size)
{
    return lines_feed(lines, bytes, size);
}

int control_file_each_line(struct layout *layout, struct file *file, fields_visitor *visit,
                           void *context)
{
    struct field_reading reading = {.visit = visit, .context = context};
    AUTO_LINES lines = {.file = file->object.name, .visit = split_fields, .context = &reading};
    /* The visitor may move the layout's own cursor. */
    AUTO_CURSOR cursor = {.file = layout->cursor.file};
    int error = control_file_check_size(file, INDEX_SIZE_MAX);
    if (error || (error = file_scan(file, &cursor, 0, file->size, feed_lines, &lines)))
        return error;
    return lines_finish(&lines);
}

/* Adds a range of the layout's last file to a partition. `name` is for messages. */
static int add_strip(struct layout *layout, const char *name, struct destination destination,
                     uint64_t offset, uint64_t size)
{
    uint64_t partition = destination.partition;
    const char *extension = destination.extension;
    if (!layout->strips.count)
        memcpy(layout->extension, extension, strlen(extension) + 1);
    if (strcmp(extension, layout->extension) != 0)
        return refuse(EINVAL,
                      "'%.255s' has another extension than the rest ('%s'); use one throughout",
                      name, layout->extension);
    if (layout->strips.count >= RUNS_MAX)
        return refuse(EFBIG, "a map has at most %d runs; write fewer, longer ones", RUNS_MAX);
    int error = layout_check_partition(layout, name, partition);
    if (error)
        return error;
    layout->bytes += size;
    return vector_push(&layout->strips, (struct strip){.partition = partition,
                                                       .size = size,
                                                       .offset = offset,
                                                       .file = layout->files.count - 1});
}

/* Does the same for the partition that `name` gives. */
static int add_named_strip(struct layout *layout, const char *name, uint64_t offset, uint64_t size)
{
    struct destination destination;
    if (!name_is_partition(name, &destination.partition, &destination.extension))
        return refuse(EINVAL,
                      "'%.255s' is no partition; name it as 3 or 3.csv (never .tmp), or remove it",
                      name);
    return add_strip(layout, name, destination, offset, size);
}

struct indexing {
    struct layout *layout;
    uint64_t data_size;
};

/* .data comes first, so the layout's bytes so far are how much of it the index has covered. */
static int add_index_line(void *context, char *partition, char *length)
{
    struct indexing *indexing = context;
    uint64_t size, covered = indexing->layout->bytes;
    if (!text_to_number(length, UINT64_MAX, &size))
        return refuse(EINVAL,
                      "'%.80s %.80s' is not PARTITION LENGTH; write two whole numbers, and start "
                      "any title with #",
                      partition, length);
    if (size > indexing->data_size - covered)
        return refuse(EINVAL,
                      "the lengths pass the end of .data, which has %llu bytes; make them agree",
                      (unsigned long long)indexing->data_size);
    return add_named_strip(indexing->layout, partition, covered, size);
}

static int gather_data(struct layout *layout)
{
    struct file *data = draft_file(layout->draft, ".data");
    struct file *index = draft_file(layout->draft, ".index");
    struct indexing indexing = {.layout = layout, .data_size = data ? data->size : 0};
    if (!index && indexing.data_size)
        return refuse(EINVAL,
                      ".data has no .index; write one, with a line PARTITION LENGTH for each run");
    if (!index)
        return 0;
    /* Without .data every strip is empty, but its block still needs a file to take a mode from. */
    int error = vector_push(&layout->files, data ? data : index);
    if (error || (error = control_file_each_line(layout, index, add_index_line, &indexing)))
        return error;
    if (layout->bytes != indexing.data_size)
        return refuse(EINVAL, ".index covers %llu bytes, but .data has %llu; make them agree",
                      (unsigned long long)layout->bytes, (unsigned long long)indexing.data_size);
    return 0;
}

static int gather_folder(struct layout *layout, struct file *folder)
{
    AUTO_VECTOR file_vector files = {0};
    struct destination destination;
    int error = partition_folder_read(folder, &files, &destination.partition);
    VECTOR_FOREACH(file, &files) {
        if (error || (error = vector_push(&layout->files, *file)))
            return error;
        destination.extension = partition_folder_extension(*file);
        error = add_strip(layout, (*file)->object.name, destination, 0, (*file)->size);
        layout->has_folders = true;
    }
    return error;
}

static bool holds_folder(struct draft *draft)
{
    FOREACH_FILE(file, draft)
        if (file->is_folder)
            return true;
    return false;
}

static int gather_file(struct layout *layout, struct file *file)
{
    const char *name = file->object.name;
    if (file->is_folder)
        return gather_folder(layout, file);
    if (strchr(name, '/') || name_is_control_file(name))
        return 0;
    int error = vector_push(&layout->files, file);
    return error ? error : add_named_strip(layout, name, 0, file->size);
}

static int gather_files(struct layout *layout)
{
    bool is_by_library = holds_folder(layout->draft);
    int error = 0;
    FOREACH_FILE(file, layout->draft)
        if (!error && !(is_by_library && name_is_library_note(file->object.name)))
            error = gather_file(layout, file);
    return error;
}

static int compare_strips(const void *left, const void *right)
{
    const struct strip *one = left, *other = right;
    if (one->partition != other->partition)
        return COMPARE(one->partition, other->partition);
    if (one->file != other->file)
        return COMPARE(one->file, other->file);
    return COMPARE(one->offset, other->offset);
}

static bool is_in_order(const struct layout *layout)
{
    for (size_t i = 1; i < layout->strips.count; i++)
        if (layout->strips.items[i].partition < layout->strips.items[i - 1].partition)
            return false;
    return true;
}

static bool may_join(const struct file *one, const struct file *other)
{
    return one == other || (file_folder(one) && file_folder(one) == file_folder(other));
}

static int count_blocks(struct layout *layout)
{
    FOREACH_BLOCK(block, layout) {
        for (const struct strip *strip = block.first + 1; strip < block.end; strip++)
            if (!may_join(strip_file(layout, strip - 1), strip_file(layout, strip)))
                return refuse(EINVAL, "'%s' and '%s' both hold partition %u; keep one",
                              strip_file(layout, strip - 1)->object.name,
                              strip_file(layout, strip)->object.name, (unsigned)strip->partition);
        layout->blocks++;
    }
    return 0;
}

int layout_gather(struct layout *layout, int64_t partitions)
{
    layout->partition_limit = partitions == UNSET ? PARTITION_MAX + 1 : partitions;
    int error = gather_data(layout);
    layout->is_scattered = !is_in_order(layout);
    if (error || (error = gather_files(layout)))
        return error;
    if (!is_in_order(layout))
        vector_sort(&layout->strips, compare_strips);
    return count_blocks(layout);
}

struct strip_span layout_next_block(const struct layout *layout, struct strip_span block)
{
    if (!layout->strips.count)
        return (struct strip_span){0};
    struct strip *last = layout->strips.items + layout->strips.count;
    block.first = block.end ? block.end : layout->strips.items;
    if (block.first == last)
        return (struct strip_span){0};
    for (block.end = block.first; block.end < last; block.end++)
        if (block.end->partition != block.first->partition)
            break;
    return block;
}

uint64_t span_size(struct strip_span span)
{
    uint64_t size = 0;
    for (const struct strip *strip = span.first; strip < span.end; strip++)
        size += strip->size;
    return size;
}

/* A map's blocks share one owner, who is that of its first. */
void layout_describe(const struct layout *layout, struct map_row *row)
{
    const struct owner *owner = layout->strips.count
                                    ? &strip_file(layout, layout->strips.items)->object.owner
                                    : &row->owner;
    row->blocks = layout->blocks;
    row->bytes = layout->bytes;
    row->checksums = layout->checksums.count;
    row->extension = layout->extension;
    row->newline = layout->newline;
    row->block_uid = owner->uid;
    row->block_gid = owner->gid;
}

/* Gives the permissions that a file's partition folder lets others use. */
static mode_t reachable_mode(const struct file *file)
{
    const struct file *folder = file_folder(file);
    if (!folder)
        return ACCESSPERMS;
    const struct owner *owner = &folder->object.owner;
    if (!(owner->mode & S_IXGRP))
        return S_IRWXU;
    if (owner->mode & S_IXOTH)
        return ACCESSPERMS;
    return owner->gid == file->object.owner.gid ? S_IRWXU | S_IRWXG : S_IRWXU;
}

/* A file that another user wrote keeps only its owner's permissions. */
mode_t layout_mode(const struct map_row *row, const struct file *file)
{
    const struct owner *owner = &file->object.owner;
    bool is_shared = owner->uid == row->block_uid && owner->gid == row->block_gid;
    return S_IRUSR | S_IWUSR | (owner->mode & (is_shared ? reachable_mode(file) : S_IRWXU));
}

void layout_free(struct layout *layout)
{
    datafile_cursor_free(&layout->cursor);
    object_unref(layout->line_end);
    vector_free(&layout->files);
    vector_free(&layout->strips);
    vector_free(&layout->checksums);
    vector_free(&layout->ends_line);
}
