#include "fs/records/scan/json_paths.h"

#include <stdlib.h>

#include "fs/records/lines.h"
#include "fs/records/scan/json_tokens.h"

/* A number in a path counts items from 0. In the outermost array, it counts from 1 as positions do,
 * so that each name there has one meaning. */
static struct json_step *add_step(struct json_paths *paths, struct json_step *parent,
                                  struct key_name name)
{
    struct json_step *step = json_step_by_name(parent, name);
    if (step)
        return step;
    long index = name.size > 1 && *name.text == '0' ? -1 : key_name_number(name);
    step = &paths->steps[paths->step_count++];
    *step = (struct json_step){.name = name,
                               .index = parent == paths->steps && index >= 0 ? index - 1 : index,
                               .next_sibling = parent->first_child};
    parent->first_child = step;
    return step;
}

static struct json_field *add_field(struct json_paths *paths, struct key_name name)
{
    struct json_field *field = &paths->fields[paths->field_count++];
    *field = (struct json_field){.name = name, .member = add_step(paths, paths->steps, name)};
    return field;
}

static void add_path(struct json_paths *paths, struct json_field *field)
{
    if (!memchr(field->name.text, '.', field->name.size))
        return;
    field->path = paths->steps;
    for (struct key_name rest = field->name, name; key_name_split(&rest, '.', &name);)
        field->path = add_step(paths, field->path, name);
}

int json_paths_build(struct json_paths *paths, const struct record_options *options)
{
    size_t steps_max = 1;
    for (size_t i = 0; i < options->key_count; i++) {
        const char *key = options->keys[i], *end = key + strlen(key);
        steps_max += 3 + 2 * count_bytes(key, end, ',') + count_bytes(key, end, '.');
    }
    paths->steps = calloc(steps_max, sizeof *paths->steps);
    if (!paths->steps)
        return out_of_memory();
    paths->step_count = 1;
    paths->allows_missing = options->missing != MISSING_IS_ERROR;
    for (size_t i = 0; i < options->key_count; i++) {
        struct key_name rest = key_name_of(options->keys[i]), name;
        struct json_field *list = strchr(rest.text, ',') ? add_field(paths, rest) : NULL;
        while (key_name_split(&rest, ',', &name)) {
            add_path(paths, add_field(paths, name));
            if (list)
                list->list_size++;
        }
    }
    return 0;
}

void json_paths_free(struct json_paths *paths)
{
    free(paths->steps);
    buffer_free(&paths->decoded_name);
}

int json_paths_decode_name(struct json_paths *paths, struct key_name *name)
{
    buffer_truncate(&paths->decoded_name, 0);
    int result = json_decode_string(name->text, name->text + name->size, &paths->decoded_name);
    *name = (struct key_name){paths->decoded_name.data, paths->decoded_name.size};
    return result;
}

static const struct json_step *find_value(const struct json_paths *paths,
                                          const struct json_field *field)
{
    if (field->member->record == paths->record)
        return field->member;
    return field->path && field->path->record == paths->record ? field->path : NULL;
}

static int refuse_missing(const struct json_paths *paths, struct key_name name)
{
    bool is_array = *paths->steps->value == '[';
    return refuse(EINVAL,
                  "the key '%.*s' is missing from the %s; mend the record, check --key, which %s, "
                  "or give --missing null or --missing skip",
                  (int)name.size, name.text, is_array ? "array" : "object",
                  is_array ? "counts its items from 1"
                           : "is a name or a path in its exact letter case");
}

int json_paths_choose(const struct json_paths *paths, struct json_choice choices[KEY_FIELDS_MAX])
{
    int count = 0;
    for (size_t i = 0; i < paths->field_count; i++) {
        const struct json_field *field = &paths->fields[i];
        const struct json_step *step = find_value(paths, field);
        if (!step && field->list_size)
            continue;
        if (!step && !paths->allows_missing)
            return refuse_missing(paths, field->name);
        if (step && !step->value_end)
            return refuse(EINVAL,
                          "the key '%.*s' is an object or array, which has many spellings; give a "
                          "path to a string or a number in it, as in --key user.id",
                          (int)field->name.size, field->name.text);
        choices[count++] = (struct json_choice){.step = step, .name = field->name};
        i += field->list_size;
    }
    return count;
}
