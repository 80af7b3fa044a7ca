/* .status and .descriptors, as JSON. */
#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/slice.h"
#include "fs/shuffle/totals.h"
#include "fs/tree/reports.h"

/* An object being built. Running out of memory is sticky, as it is for a buffer. */
struct report {
    json_t *json;
    int error;
};

static json_t *text(const char *value)
{
    AUTO_BUFFER valid = {0};
    if (!value)
        return json_null();
    return text_append_utf8(&valid, value) ? NULL : json_string(buffer_text(&valid));
}

static json_t *number_or_null(int64_t value)
{
    return value == UNSET ? json_null() : json_integer(value);
}

/* These take over the value, and return it. */
static json_t *set_in(struct report *report, json_t *object, const char *key, json_t *value)
{
    if (!json_object_set_new(object, key, value))
        return value;
    report->error = report->error ?: out_of_memory();
    return NULL;
}

static json_t *set(struct report *report, const char *key, json_t *value)
{
    return set_in(report, report->json, key, value);
}

static void set_by_number(struct report *report, json_t *object, int64_t key, json_t *value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)key);
    set_in(report, object, digits, value);
}

static void add(struct report *report, json_t *array, json_t *value)
{
    if (json_array_append_new(array, value))
        report->error = report->error ?: out_of_memory();
}

static int append_json(const char *bytes, size_t size, void *into)
{
    return buffer_append(into, bytes, size);
}

static int finish(struct report *report, struct buffer *into)
{
    int error = report->error;
    if (!error && json_dump_callback(report->json, append_json, into, JSON_INDENT(2)))
        error = out_of_memory();
    json_decref(report->json);
    return error ?: buffer_append(into, "\n", 1);
}

static void set_usage(struct report *report, const struct usage *usage)
{
    set(report, "committed_maps", json_integer(usage->maps));
    set(report, "blocks", json_integer(usage->blocks));
    set(report, "bytes", json_integer(usage->bytes));
    set(report, "stored_bytes", json_integer(usage->stored_bytes));
    set(report, "attempt_bytes", json_integer(usage->attempt_bytes));
}

static const char *state_of(const struct attempt *attempt)
{
    return attempt->failure ? "failed" : "open";
}

/* The catalog's lock is held for these four. */
static struct usage executor_usage(struct folder *executor)
{
    struct usage usage = {0};
    struct object *shuffle, *object;
    struct slot *slot;
    RB_FOREACH(shuffle, object_names, &parent_folder(executor)->children) {
        RB_FOREACH(slot, slots, &((struct folder *)shuffle)->slots) {
            const struct map *map = slot->map;
            if (!map || map->row.executor != executor->row)
                continue;
            usage.maps++;
            usage.blocks += map->row.blocks - map->removed_count;
            usage.bytes += map->row.bytes - map->removed_bytes;
            usage.stored_bytes += map->is_used ? map->row.stored_bytes : 0;
        }
        RB_FOREACH(object, object_names, &((struct folder *)shuffle)->attempts) {
            const struct attempt *attempt = (struct attempt *)object;
            if (!attempt->executor || strcmp(attempt->executor, executor->object.name) != 0)
                continue;
            usage.attempts++;
            usage.attempt_bytes += attempt->charged;
        }
    }
    return usage;
}

static void describe_holder(struct report *report, struct folder *folder)
{
    enum object_kind kind = folder->object.kind;
    struct usage usage = kind == OBJECT_EXECUTOR ? executor_usage(folder) : folder->usage;
    if (kind == OBJECT_ROOT) {
        set(report, "version", json_string(SHUFFLEFS_VERSION));
        set(report, "pid", json_integer(getpid()));
        set(report, "store", text(folder->object.catalog->path));
        set(report, "applications", json_integer(usage.applications));
    }
    if (kind != OBJECT_EXECUTOR) {
        set(report, "shuffles", json_integer(usage.shuffles));
        set(report, "executors", json_integer(usage.executors));
    }
    set(report, "attempts", json_integer(usage.attempts));
    set_usage(report, &usage);
    if (kind == OBJECT_APP)
        set(report, "quota", number_or_null(folder->settings.quota));
}

/* Without `maps`, the gaps below the last map that has committed. */
static void set_missing_maps(struct report *report, struct folder *shuffle)
{
    json_t *missing = set(report, "missing_maps", json_array());
    uint64_t next = 0;
    struct slot *slot;
    RB_FOREACH(slot, slots, &shuffle->slots) {
        if (slot->map && slot->number > next)
            add(report, missing, json_pack("[II]", (json_int_t)next, (json_int_t)slot->number - 1));
        next = slot->map ? slot->number + 1 : next;
    }
    if (shuffle->settings.maps != UNSET && next < (uint64_t)shuffle->settings.maps)
        add(report, missing,
            json_pack("[II]", (json_int_t)next, (json_int_t)shuffle->settings.maps - 1));
}

static void describe_shuffle(struct report *report, struct folder *shuffle)
{
    set(report, "complete", json_boolean(folder_is_complete(shuffle)));
    set(report, "maps", number_or_null(shuffle->settings.maps));
    set(report, "partitions", number_or_null(shuffle->settings.partitions));
    set(report, "extension", text(shuffle->extension));
    set_usage(report, &shuffle->usage);
    set(report, "removed_blocks", json_integer(shuffle->usage.removed_blocks));
    set_missing_maps(report, shuffle);
    json_t *attempts = set(report, "attempts", json_array());
    struct slot *slot;
    struct attempt *attempt;
    RB_FOREACH(slot, slots, &shuffle->slots) {
        TAILQ_FOREACH(attempt, &slot->attempts, in_slot) {
            json_t *item = json_object();
            set_in(report, item, "name", text(attempt->object.name));
            set_in(report, item, "state", json_string(state_of(attempt)));
            set_in(report, item, "cause", text(attempt->cause));
            add(report, attempts, item);
        }
    }
}

static void describe_folder(struct report *report, struct folder *folder)
{
    HOLD(&folder->object.catalog->lock);
    if (folder->object.kind == OBJECT_SHUFFLE)
        describe_shuffle(report, folder);
    else
        describe_holder(report, folder);
}

static void set_partition_bytes(struct report *report, struct folder *shuffle)
{
    AUTO_BUFFER totals = {0};
    report->error = report->error ?: totals_list(shuffle, &totals);
    json_t *bytes = set(report, "partition_bytes", json_object());
    BUFFER_FOREACH(struct block_row, total, &totals)
        set_by_number(report, bytes, total->partition, json_integer(total->size));
}

static void describe_attempt(struct report *report, struct attempt *attempt)
{
    HOLD(&attempt->lock);
    slice_recall(attempt);
    {
        HOLD(&attempt->object.catalog->lock);
        set(report, "state", json_string(state_of(attempt)));
        set(report, "cause", text(attempt->cause));
        set(report, "last_refusal", text(attempt->last_refusal));
    }
    set(report, "checkpoints", json_integer(attempt->checkpoints));
    set(report, "memory_bytes", json_integer(attempt_memory(attempt)));
    json_t *written = set(report, "bytes_written", json_object());
    struct object *file;
    RB_FOREACH(file, object_names, &attempt->files) {
        json_auto_t *name = text(file->name);
        set_in(report, written, json_string_value(name), json_integer(((struct file *)file)->size));
    }
}

int report_status(struct object *object, struct buffer *into)
{
    if (object->kind == OBJECT_MAP)
        return report_descriptor(parent_folder(object), ((struct map *)object)->row.number, into);
    struct report report = {json_object(), 0};
    if (object->kind == OBJECT_ATTEMPT)
        describe_attempt(&report, (struct attempt *)object);
    else
        describe_folder(&report, (struct folder *)object);
    if (object->kind == OBJECT_SHUFFLE)
        set_partition_bytes(&report, (struct folder *)object);
    return finish(&report, into);
}

static void set_checksums(struct report *report, const struct buffer *given)
{
    json_t *checksums = set(report, "checksums", json_object());
    BUFFER_FOREACH(struct given_checksum, checksum, given)
        if (checksum->algorithm < CHECKSUM_COUNT)
            set_by_number(
                report, checksums, checksum->partition,
                json_sprintf("%s:%08x", checksum_names[checksum->algorithm], checksum->value));
}

static void describe_output(struct report *report, struct map *map)
{
    AUTO_BUFFER blocks = {0};
    AUTO_BUFFER given = {0};
    bool has_data = map_use(map);
    report->error = report->error ?: map_live_blocks(map, &blocks);
    int error = has_data ? map_read_checksums(map, &given) : 0;
    if (has_data)
        map_unuse(map);
    set(report, "attempt", text(map->row.tag ?: ""));
    set(report, "origin", text(map->row.origin));
    set(report, "stored_bytes", json_integer(has_data ? map->row.stored_bytes : 0));
    set(report, "removed_blocks", json_integer(map->removed_count));
    json_t *lengths = set(report, "partition_lengths", json_object());
    BUFFER_FOREACH(struct block, block, &blocks)
        set_by_number(report, lengths, block->partition, json_integer(block->size));
    if (error == -EIO)
        set(report, "checksums", json_null()); /* a damaged map must still have a descriptor */
    else if (error)
        report->error = report->error ?: error;
    else
        set_checksums(report, &given);
}

/* The catalog's lock is held for these two. This one finds an attempt that may yet commit, an open
 * one if it can. */
static struct attempt *contender_for(struct folder *shuffle, struct slot *slot)
{
    struct attempt *attempt, *best = NULL;
    TAILQ_FOREACH(attempt, &slot->attempts, in_slot)
        if (attempt->failure != -EEXIST && (!best || !attempt->failure) &&
            (!attempt->executor ||
             object_named(&parent_folder(shuffle)->executors, attempt->executor)))
            best = attempt;
    return best;
}

static const char *producer_of(const struct map *map)
{
    struct object *executor;
    RB_FOREACH(executor, object_names, &app_of(map)->executors)
        if (map->row.executor == ((struct folder *)executor)->row)
            return executor->name;
    return NULL;
}

int report_descriptor(struct folder *shuffle, uint64_t number, struct buffer *into)
{
    struct report report = {json_object(), 0};
    AUTO_BUFFER id = {0};
    AUTO_DROP struct map *map = NULL;
    report.error = buffer_printf(&id, "%s/%s/%llu", shuffle->object.parent->name,
                                 shuffle->object.name, (unsigned long long)number);
    set(&report, "result_partition_id", text(id.data));
    {
        HOLD(&shuffle->object.catalog->lock);
        struct slot *slot = folder_slot(shuffle, number, NULL);
        map = slot && slot->map ? object_hold(slot->map) : NULL;
        const struct attempt *writer = slot && !map ? contender_for(shuffle, slot) : NULL;
        const char *state = !slot ? "unknown" : map ? "committed" : writer ? "writing" : "released";
        set(&report, "state", json_string(state));
        set(&report, "unknown", json_boolean(!slot));
        set(&report, "stores_local_resources_on",
            text(map      ? producer_of(map)
                 : writer ? writer->executor
                          : NULL));
    }
    if (map)
        describe_output(&report, map);
    return finish(&report, into);
}
