/* What the folders of the views list. */
#include "fs/engine/model/extension.h"
#include "fs/engine/read/segments.h"

int view_check_whole(struct shuffle *shuffle)
{
    int error = map_set_check(shuffle, &(range_vector){0});
    if (!error && account_usage(&shuffle->account).removed_blocks)
        return refuse(ENODATA, "blocks were removed; remove their maps, and commit those again");
    return error;
}

int view_list_maps(struct shuffle *shuffle, const struct view_request *request, number_vector *maps)
{
    AUTO_MAP_SET *set = NULL;
    int error = map_set_take(shuffle, &request->maps, &set);
    if (error || (error = map_set_check_blocks(set, request->first, request->first)))
        return error;
    AUTO_VECTOR segment_vector segments = {0};
    for (size_t member = 0; member < set->maps.count; member += SECTION_SEGMENTS_MAX) {
        struct section section = {
            .first = request->first, .last = request->first, .first_member = member};
        if ((error = segments_find(set, &section, &segments)))
            return error;
        VECTOR_FOREACH(segment, &segments)
            vector_push(maps, map_number(set->maps.items[segment->member]));
    }
    return vector_status(maps);
}

static int list_written(struct shuffle *shuffle, bool skips_empty, bool needs_one,
                        struct partition_list *list)
{
    AUTO_VECTOR size_vector sizes = {0};
    int error = shuffle_partition_sizes(shuffle, &sizes);
    if (error)
        return error;
    VECTOR_FOREACH(size, &sizes) {
        if (size->bytes || !skips_empty)
            vector_push(&list->numbers, size->partition);
        list->highest = MAX(list->highest, size->partition);
    }
    if (needs_one && !list->numbers.count && sizes.count)
        vector_push(&list->numbers, sizes.items[0].partition);
    return vector_status(&list->numbers);
}

static int list_partitions(struct shuffle *shuffle, enum view_kind kind,
                           struct partition_list *list)
{
    int error = view_check_whole(shuffle);
    if (error)
        return error;
    struct shuffle_shape shape = shuffle_shape(shuffle);
    memcpy(list->extension, shape.extension, sizeof list->extension);
    /* An empty file is not a valid compressed one. And from text with no records, programs guess
     * the wrong types for the columns of all the files. */
    bool empty_is_valid = shape.has_header || format_of(shape.extension) != FORMAT_COMPRESSED;
    bool skips_empty = kind == VIEW_JOINED && (!empty_is_valid || format_is_text(shape.extension));
    bool is_declared = shape.partitions != UNSET;
    if (is_declared)
        list->highest = shape.partitions - 1;
    if (is_declared && !skips_empty) {
        list->all_below = shape.partitions;
        return 0;
    }
    if ((error = list_written(shuffle, skips_empty, empty_is_valid && !is_declared, list)))
        return error;
    /* An empty result still has one file, with the header. */
    if (is_declared && empty_is_valid && !list->numbers.count)
        list->all_below = 1;
    return 0;
}

static uint64_t generation_of(struct shuffle *shuffle)
{
    LOCK(&shuffle->domain.lock);
    return shuffle->generation;
}

/* A map that was released while the partitions were gathered is missing from them, even if it has
 * been committed again since. */
int view_list_partitions(struct shuffle *shuffle, enum view_kind kind, struct partition_list *list)
{
    for (;;) {
        uint64_t generation = generation_of(shuffle);
        int error = list_partitions(shuffle, kind, list);
        if (error || (error = object_check(shuffle)) || generation == generation_of(shuffle))
            return error;
        vector_free(&list->numbers);
        *list = (struct partition_list){0};
    }
}
