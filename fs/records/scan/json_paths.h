/* All the places in a JSON record where its key may lie, as a tree of steps from the outermost
 * value. `--key a.b,c` may mean the member "a.b,c"; or else "c" with the member "a.b" or, failing
 * that, with the path from "a" to "b". A scan notes what it finds, and then one meaning
 * is chosen. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/records/options.h"

struct json_step {
    struct key_name name; /* of a member */
    long index;           /* of an array's item, or -1 */
    struct json_step *first_child, *next_sibling;
    /* What the record with this number holds here. Objects and arrays have no `value_end`. */
    uint64_t record;
    const char *value, *value_end;
    size_t values_before; /* strings, numbers and words */
};

/* One field of a key. `path` is NULL if the name has no dot. */
struct json_field {
    struct key_name name;
    struct json_step *member, *path;
    size_t list_size; /* if the name is a list, this many fields follow that stand in for it */
};

struct json_paths {
    struct json_step *steps; /* the first is the root */
    size_t step_count;
    struct json_field fields[2 * KEY_FIELDS_MAX];
    size_t field_count;
    bool allows_missing;
    uint64_t record;
    struct buffer decoded_name;
};

/* A field of the record's key. Its step is NULL if it is missing. */
struct json_choice {
    const struct json_step *step;
    struct key_name name;
};

/* `paths` starts zeroed. */
int json_paths_build(struct json_paths *paths, const struct record_options *options);
void json_paths_free(struct json_paths *paths);

/* Forgets the record before, and returns the root. */
static inline struct json_step *json_paths_start_record(struct json_paths *paths)
{
    paths->record++;
    return paths->steps;
}

/* Undoes the escapes of a member's name, which then lasts until the next call. */
int json_paths_decode_name(struct json_paths *paths, struct key_name *name);

static inline struct json_step *json_step_by_name(const struct json_step *parent,
                                                  struct key_name name)
{
    struct json_step *step = parent->first_child;
    while (step &&
           (step->name.size != name.size || memcmp(step->name.text, name.text, name.size) != 0))
        step = step->next_sibling;
    return step;
}

static inline struct json_step *json_step_by_index(const struct json_step *parent, long index)
{
    struct json_step *step = parent->first_child;
    while (step && step->index != index)
        step = step->next_sibling;
    return step;
}

/* Notes that the record has `value` at this step, which it may have only once. */
static inline int json_paths_note(const struct json_paths *paths, struct json_step *step,
                                  const char *value, size_t values_before)
{
    if (step->record == paths->record)
        return refuse(EINVAL, "the key's member '%.*s' stands twice in the record; keep one",
                      (int)step->name.size, step->name.text);
    step->record = paths->record;
    step->value = value;
    step->value_end = NULL;
    step->values_before = values_before;
    return 0;
}

/* Returns how many fields the key of the scanned record has. */
int json_paths_choose(const struct json_paths *paths, struct json_choice choices[KEY_FIELDS_MAX]);
