/* .status and .descriptors, as JSON. */
#include <stdio.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/namespace/reports/json_writer.h"
#include "fs/namespace/reports/reports.h"

enum { WIDE_PARTITIONS = 1 << 16 };

#define AUTO_TURN __attribute__((cleanup(end_turn), unused)) pthread_mutex_t *

/* A report takes about 60 bytes for each partition while it is made, so those that may be wide are
 * made one at a time. `object` is a shuffle or a map. */
static pthread_mutex_t *take_turn_if_wide(struct object *object)
{
    static pthread_mutex_t wide_report = PTHREAD_MUTEX_INITIALIZER;
    struct usage usage;
    object_usage(object, &usage);
    int64_t declared = as_shuffle(object) ? shuffle_shape(as_shuffle(object)).partitions : UNSET;
    if (usage.blocks <= WIDE_PARTITIONS || (declared != UNSET && declared <= WIDE_PARTITIONS))
        return NULL;
    return cleanup_lock(&wide_report);
}

static void end_turn(pthread_mutex_t **turn)
{
    if (*turn)
        cleanup_unlock(turn);
}

static void put_count(struct json_writer *json, const char *key, int64_t count)
{
    json_key(json, key);
    json_count(json, count);
}

static void put_text(struct json_writer *json, const char *key, const char *text)
{
    json_key(json, key);
    json_text(json, text);
}

static void put_truth(struct json_writer *json, const char *key, bool truth)
{
    json_key(json, key);
    json_truth(json, truth);
}

static void put_open(struct json_writer *json, const char *key, char bracket)
{
    json_key(json, key);
    json_open(json, bracket);
}

static void put_totals(struct json_writer *json, const struct usage *usage)
{
    put_count(json, "committed_maps", usage->maps);
    put_count(json, "blocks", usage->blocks);
    put_count(json, "bytes", usage->bytes);
    put_count(json, "stored_bytes", usage->stored_bytes);
    put_count(json, "attempt_bytes", usage->attempt_bytes);
}

static void put_sizes(struct json_writer *json, const char *key, const size_vector *sizes)
{
    put_open(json, key, '{');
    VECTOR_FOREACH(size, sizes) {
        json_number_key(json, size->partition);
        json_count(json, size->bytes);
    }
    json_close(json, '}');
}

static void put_attempt_state(struct json_writer *json, const char *cause)
{
    put_text(json, "state", cause ? "failed" : "open");
    put_text(json, "cause", cause);
}

/* This is for the store, an application or an executor. */
static int describe_holder(struct json_writer *json, struct store *store, struct object *object)
{
    struct usage usage;
    int error = object_usage(object, &usage);
    if (object_kind(object) == OBJECT_STORE) {
        put_text(json, "version", SHUFFLEFS_VERSION);
        put_count(json, "pid", getpid());
        put_text(json, "store", store_path(store));
        put_count(json, "applications", usage.applications);
    }
    if (object_kind(object) != OBJECT_EXECUTOR) {
        put_count(json, "shuffles", usage.shuffles);
        put_count(json, "executors", usage.executors);
    }
    put_count(json, "attempts", usage.attempts);
    put_totals(json, &usage);
    if (as_app(object))
        put_count(json, "quota", app_quota(as_app(object)));
    return error;
}

static void put_progress(struct json_writer *json, const struct shuffle_status *status)
{
    put_open(json, "missing_maps", '[');
    VECTOR_FOREACH(range, &status->missing_maps) {
        json_item(json);
        json_open(json, '[');
        json_item(json);
        json_count(json, range->first);
        json_item(json);
        json_count(json, range->last);
        json_close(json, ']');
    }
    json_close(json, ']');
    put_open(json, "attempts", '[');
    VECTOR_FOREACH(attempt, &status->attempts) {
        json_item(json);
        json_open(json, '{');
        put_text(json, "name", attempt->name);
        put_attempt_state(json, attempt->cause);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static int describe_shuffle(struct json_writer *json, struct shuffle *shuffle)
{
    AUTO_TURN turn = take_turn_if_wide((struct object *)shuffle);
    __attribute__((cleanup(shuffle_status_free))) struct shuffle_status status = {0};
    AUTO_VECTOR size_vector sizes = {0};
    int error = shuffle_status(shuffle, &status);
    if (error || (error = shuffle_partition_sizes(shuffle, &sizes)))
        return error;
    put_truth(json, "complete", status.shape.is_complete);
    put_count(json, "maps", status.shape.maps);
    put_count(json, "partitions", status.shape.partitions);
    put_text(json, "extension", status.shape.extension);
    put_totals(json, &status.usage);
    put_count(json, "removed_blocks", status.usage.removed_blocks);
    put_progress(json, &status);
    put_sizes(json, "partition_bytes", &sizes);
    return 0;
}

static int describe_attempt(struct json_writer *json, struct attempt *attempt)
{
    __attribute__((cleanup(attempt_status_free))) struct attempt_status status = {0};
    int error = attempt_status(attempt, &status);
    if (error)
        return error;
    put_attempt_state(json, status.cause);
    put_text(json, "last_refusal", status.last_refusal);
    put_count(json, "checkpoints", status.checkpoints);
    put_count(json, "memory_bytes", status.memory_bytes);
    put_open(json, "bytes_written", '{');
    VECTOR_FOREACH(file, &status.files)
        put_count(json, file->name, file->size);
    json_close(json, '}');
    return 0;
}

int report_status(struct store *store, struct object *object, struct buffer *into)
{
    if (as_map(object))
        return report_descriptor(as_shuffle(object_parent(object)), map_number(as_map(object)),
                                 into);
    struct json_writer json = {.into = into};
    json_open(&json, '{');
    int error;
    if (as_attempt(object))
        error = describe_attempt(&json, as_attempt(object));
    else if (as_shuffle(object))
        error = describe_shuffle(&json, as_shuffle(object));
    else
        error = describe_holder(&json, store, object);
    return error ? error : json_finish(&json);
}

static void put_checksums(struct json_writer *json, const struct descriptor *descriptor)
{
    if (descriptor->has_lost_checksums) {
        put_text(json, "checksums", NULL);
        return;
    }
    put_open(json, "checksums", '{');
    VECTOR_FOREACH(checksum, &descriptor->checksums) {
        char text[32];
        snprintf(text, sizeof text, "%s:%08x", checksum->algorithm, checksum->value);
        json_number_key(json, checksum->partition);
        json_text(json, text);
    }
    json_close(json, '}');
}

int report_descriptor(struct shuffle *shuffle, uint64_t number, struct buffer *into)
{
    static const char *const states[] = {[MAP_UNKNOWN] = "unknown",
                                         [MAP_WRITING] = "writing",
                                         [MAP_COMMITTED] = "committed",
                                         [MAP_RELEASED] = "released"};
    char name[NAME_LENGTH_MAX + 1];
    *text_write_number(name, number) = '\0';
    AUTO_UNREF struct object *map = shuffle_find(shuffle, name);
    AUTO_TURN turn = as_map(map) ? take_turn_if_wide(map) : NULL;
    __attribute__((cleanup(descriptor_free))) struct descriptor descriptor = {0};
    AUTO_BUFFER path = {0};
    object_path(shuffle, &path);
    int error = buffer_printf(&path, "/%s", name);
    if (error || (error = shuffle_describe_map(shuffle, number, &descriptor)))
        return error;
    struct json_writer json = {.into = into};
    json_open(&json, '{');
    put_text(&json, "result_partition_id", path.data + 1);
    put_text(&json, "state", states[descriptor.state]);
    put_truth(&json, "unknown", descriptor.state == MAP_UNKNOWN);
    put_text(&json, "stores_local_resources_on", descriptor.executor);
    if (descriptor.state == MAP_COMMITTED) {
        put_text(&json, "attempt", descriptor.tag);
        put_text(&json, "origin", descriptor.origin);
        put_count(&json, "stored_bytes", descriptor.stored_bytes);
        put_count(&json, "removed_blocks", descriptor.removed_blocks);
        put_sizes(&json, "partition_lengths", &descriptor.lengths);
        put_checksums(&json, &descriptor);
    }
    return json_finish(&json);
}
