#include "fs/engine/commit/header.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "fs/engine/commit/first_lines.h"
#include "fs/engine/commit/portion.h"
#include "fs/engine/core/store.h"
#include "fs/engine/model/extension.h"
#include "fs/engine/model/map.h"

enum { EXCERPT_SIZE = 120, EXCERPT_LEAD = 40 };

struct excerpt {
    char text[EXCERPT_SIZE + sizeof "'......'"];
};

static bool is_in_no_group(const struct caller *caller, gid_t group)
{
    (void)caller, (void)group;
    return false;
}

/* A refusal stays in the attempt's status, so it may quote only what all its readers could read. */
static struct caller audience_of(const struct header *header, const struct layout *layout)
{
    struct owner owner = object_owner(&layout->draft->object);
    bool is_private = !(owner.mode & (S_IRWXG | S_IRWXO));
    return (struct caller){.uid = is_private ? owner.uid : (uid_t)-1,
                           .gid = (gid_t)-1,
                           .checked = header->has_other_users,
                           .in_group = is_in_no_group};
}

static bool may_quote_file(const struct file *file, const struct caller *audience)
{
    const struct file *folder = file_folder(file);
    return caller_may(audience, &file->object.owner, R_OK) &&
           (!folder || caller_may(audience, &folder->object.owner, X_OK));
}

static bool may_quote_shuffle(struct shuffle *shuffle, const struct caller *audience)
{
    FOREACH_SLOT(slot, shuffle) {
        const struct map_row *row = slot->map ? &slot->map->output.row : NULL;
        if (row && row->header_digest && map_lets_read(slot->map, row->header_mode, audience))
            return true;
    }
    return !audience->checked;
}

/* Quotes a header for a message. A long one is shown from just before it differs from `other`. */
static struct excerpt excerpt_of(const struct buffer *text, const struct buffer *other)
{
    size_t size = text_unended_size(text), start = 0;
    while (start < MIN(size, other->size) && text->data[start] == other->data[start])
        start++;
    start = size > EXCERPT_SIZE && start > EXCERPT_LEAD ? start - EXCERPT_LEAD : 0;
    struct excerpt excerpt;
    snprintf(excerpt.text, sizeof excerpt.text, "'%s%.*s%s'", start ? "..." : "",
             (int)MIN(size - start, EXCERPT_SIZE), text->data + start,
             size - start > EXCERPT_SIZE ? "..." : "");
    return excerpt;
}

static int refuse_other_columns(const struct header *header, const char *own_source,
                                const struct buffer *other, const char *other_source,
                                bool may_quote)
{
    if (!may_quote)
        return refuse(EINVAL,
                      "the header in %.120s differs from that in %s, and one of them is private; "
                      "write the same columns in the same order",
                      own_source, other_source);
    return refuse(EINVAL,
                  "the header in %.120s is %s, but that in %s is %s; write the same columns in the "
                  "same order",
                  own_source, excerpt_of(&header->text, other).text, other_source,
                  excerpt_of(other, &header->text).text);
}

static int read_header_file(struct header *header, struct layout *layout)
{
    struct file *file = draft_file(layout->draft, ".header");
    if (!file || !file->size)
        return 0;
    int error = control_file_check_size(file, HEADER_SIZE_MAX);
    if (error)
        return error;
    char *bytes = buffer_extend(&header->text, file->size);
    ssize_t size = bytes ? file_read_locked(file, 0, file->size, bytes) : out_of_memory();
    header->file = file;
    return size < 0 ? (int)size : 0;
}

static int take_inline_header(struct header *header, struct layout *layout,
                              struct strip_span portion)
{
    const struct file *file = strip_file(layout, portion.first);
    AUTO_BUFFER line = {0};
    int error = first_lines_take_header(layout, portion, &line);
    if (error || !line.size)
        return error;
    if (!header->file) {
        header->file = file;
        return buffer_append(&header->text, line.data, line.size);
    }
    bool are_same;
    if ((error = headers_compare_columns(&header->text, &line, &are_same)) || are_same)
        return error;
    struct caller audience = audience_of(header, layout);
    return refuse_other_columns(
        header, header->file->object.name, &line, portion_name(layout, portion).text,
        may_quote_file(header->file, &audience) && may_quote_file(file, &audience));
}

static int take_inline_headers(struct header *header, struct layout *layout)
{
    /* The runs of .data are no files, and hold only records. */
    const struct file *data = draft_file(layout->draft, ".data");
    if (data && data->size && !header->file)
        return refuse(EINVAL, "its records in .data have no header, but the shuffle has "
                              "header=inline; write .header too, as shufflefs map --key does for "
                              "an input that has one, or use a shuffle with header=none");
    FOREACH_PORTION(portion, layout) {
        bool is_file = strip_file(layout, portion.first) != data;
        int error = is_file ? take_inline_header(header, layout, portion) : 0;
        if (error)
            return error;
    }
    struct buffer *text = &header->text;
    size_t bom_size = text_bom_size(text);
    if (bom_size) {
        memmove(text->data, text->data + bom_size, text->size - bom_size);
        buffer_truncate(text, text->size - bom_size);
    }
    return 0;
}

static int follow_setting(struct header *header, struct layout *layout)
{
    if (!format_is_table(layout->extension))
        return 0;
    if (header->setting == HEADER_INLINE)
        return take_inline_headers(header, layout);
    if (header->setting == HEADER_NONE)
        return first_lines_drop_boms(layout);
    return header->file ? 0 : first_lines_check_are_records(layout);
}

int header_gather(struct header *header, struct layout *layout, const struct shuffle *shuffle)
{
    const struct keys *keys = &shuffle->folder.object.store->datafiles.keys;
    const struct buffer *text = &header->text;
    int error = read_header_file(header, layout);
    if (error || (error = follow_setting(header, layout)) || !text->size)
        return error;
    if (layout->blocks && format_of(layout->extension) != FORMAT_LINES)
        header->exact_hash = XXH3_64bits(text->data, text->size);
    uint64_t hash = XXH3_64bits(text->data, text_unended_size(text));
    if ((error = keys_conceal(keys, hash, &header->digest)) ||
        (error = buffer_append(&header->stored, text->data, text->size)))
        return error;
    return keys_encrypt(keys, shuffle->folder.row, &header->stored);
}

static bool has_same_bytes(const struct header *header, const struct buffer *other)
{
    size_t size = header->exact_hash ? header->text.size : text_unended_size(&header->text);
    size_t other_size = header->exact_hash ? other->size : text_unended_size(other);
    return size == other_size && !memcmp(header->text.data, other->data, size);
}

int header_check(const struct header *header, const struct layout *layout, struct shuffle *shuffle)
{
    AUTO_BUFFER known = {0};
    int error = shuffle_read_header(shuffle, &known);
    if (error || has_same_bytes(header, &known))
        return error;
    /* Until some map has a block, the extension is not known and may turn out to be a table's. */
    const char *extension = shuffle->format.extension_users ? shuffle->format.extension : ".csv";
    if (layout->blocks)
        extension = layout->extension;
    if (format_of(extension) != FORMAT_LINES)
        return refuse(EINVAL, ".header differs from the other maps'; write the same bytes (gzip "
                              "needs -n for that)");
    bool are_same = false;
    if (format_is_table(extension))
        error = headers_compare_columns(&header->text, &known, &are_same);
    if (error || are_same)
        return error;
    struct caller audience = audience_of(header, layout);
    return refuse_other_columns(header, header->file->object.name, &known, "the other maps",
                                may_quote_file(header->file, &audience) &&
                                    may_quote_shuffle(shuffle, &audience));
}

enum newline header_newline(const struct header *header)
{
    struct text_scan scan = {0};
    if (!header->exact_hash)
        text_scan_feed(&scan, header->text.data, header->text.size);
    return text_scan_newline(&scan);
}

void header_free(struct header *header)
{
    buffer_free(&header->text);
    buffer_free(&header->stored);
}
