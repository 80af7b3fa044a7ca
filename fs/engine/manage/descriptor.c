/* A descriptor: what is known of one map number. */
#include "fs/base/text.h"
#include "fs/engine/model/app.h"
#include "fs/engine/model/map.h"
#include "fs/engine/write/attempt.h"

static int describe_checksums(struct output *output, struct descriptor *descriptor)
{
    AUTO_VECTOR checksum_vector given = {0};
    if (!output_pin(output))
        return 0;
    int error = output->source->operations->read_checksums(output->source, &given);
    output_unpin(output);
    /* A damaged map must still have a descriptor. */
    descriptor->has_lost_checksums = error == -EIO;
    if (error)
        return descriptor->has_lost_checksums ? 0 : error;
    VECTOR_FOREACH(checksum, &given)
        if (checksum->algorithm < CHECKSUM_COUNT)
            vector_push(
                &descriptor->checksums,
                (struct partition_checksum){.partition = checksum->partition,
                                            .value = checksum->value,
                                            .algorithm = checksum_names[checksum->algorithm]});
    return vector_status(&descriptor->checksums);
}

static int describe_producer(struct map *map, struct descriptor *descriptor)
{
    struct app *app = app_of(map);
    if (!map->output.row.executor)
        return 0;
    LOCK(&app->domain.lock);
    FOREACH_CHILD(struct folder, executor, app, OBJECT_EXECUTOR)
        if (executor->row == map->output.row.executor)
            return text_copy(executor->object.name, &descriptor->executor);
    return 0;
}

static int describe_committed(struct map *map, struct descriptor *descriptor)
{
    const struct map_row *row = &map->output.row;
    AUTO_VECTOR block_vector blocks = {0};
    int error = map_live_blocks(map, &blocks);
    VECTOR_FOREACH(block, &blocks)
        vector_push(&descriptor->lengths, (struct partition_size){block->partition, block->size});
    if (error || (error = vector_status(&descriptor->lengths)) ||
        (error = text_copy(row->tag ? row->tag : "", &descriptor->tag)) ||
        (error = text_copy(row->origin, &descriptor->origin)) ||
        (error = describe_producer(map, descriptor)))
        return error;
    return describe_checksums(&map->output, descriptor);
}

/* An attempt may yet commit unless it has lost, or its executor has been released. An open one is
 * described in preference to one that has failed. */
static int describe_if_contender(struct attempt *attempt, struct descriptor *descriptor)
{
    enum draft_state state = attempt->draft.state;
    if (state != DRAFT_OPEN && (state != DRAFT_FAILED || descriptor->state == MAP_WRITING))
        return 0;
    AUTO_FREE char *name = NULL;
    {
        LOCK(&attempt->draft.object.domain->lock);
        if (text_copy(attempt->config.executor, &name))
            return out_of_memory();
    }
    AUTO_UNREF struct object *executor =
        name ? object_find(app_of(attempt), OBJECT_EXECUTOR, name) : NULL;
    if (name && !executor)
        return 0;
    descriptor->state = MAP_WRITING;
    free(descriptor->executor);
    descriptor->executor = name;
    name = NULL;
    return 0;
}

/* Adds the slot's map to `found`, or else its attempts. */
static void survey_slot(struct shuffle *shuffle, uint64_t number, struct descriptor *descriptor,
                        object_vector *found)
{
    LOCK(&shuffle->domain.lock);
    struct slot *slot = shuffle_slot(shuffle, number);
    descriptor->state = slot ? MAP_RELEASED : MAP_UNKNOWN;
    if (slot && slot->map) {
        struct usage held = map_usage(slot->map);
        descriptor->state = MAP_COMMITTED;
        descriptor->stored_bytes = held.stored_bytes;
        descriptor->removed_blocks = held.removed_blocks;
        objects_add(found, slot->map);
    } else if (slot) {
        struct attempt *attempt;
        TAILQ_FOREACH(attempt, &slot->attempts, in_slot)
            objects_add(found, attempt);
    }
}

int shuffle_describe_map(struct shuffle *shuffle, uint64_t number, struct descriptor *descriptor)
{
    AUTO_OBJECTS found = {0};
    survey_slot(shuffle, number, descriptor, &found);
    int error = vector_status(&found);
    VECTOR_FOREACH(each, &found) {
        if (error)
            break;
        /* An attempt that has committed since the survey was still writing then. */
        if (as_map(*each))
            error = describe_committed(as_map(*each), descriptor);
        else if (as_attempt(*each)->draft.state == DRAFT_COMMITTED)
            descriptor->state = MAP_WRITING;
        else
            error = describe_if_contender(as_attempt(*each), descriptor);
    }
    return error;
}

void descriptor_free(struct descriptor *descriptor)
{
    free(descriptor->executor);
    free(descriptor->tag);
    free(descriptor->origin);
    vector_free(&descriptor->lengths);
    vector_free(&descriptor->checksums);
}
