#include "fs/shuffle/configure.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/shuffle/attempt.h"
#include "fs/shuffle/janitor.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/waiter.h"

static const char *own_config(const struct object *object)
{
    if (object->kind == OBJECT_ROOT)
        return object->catalog->config;
    return object->kind == OBJECT_ATTEMPT ? ((const struct attempt *)object)->config
                                          : ((const struct folder *)object)->config;
}

static bool is_frozen(const struct object *object)
{
    return object->kind == OBJECT_SHUFFLE && ((const struct folder *)object)->frozen;
}

static unsigned scope_of(const struct object *object)
{
    static const unsigned scopes[] = {[OBJECT_APP] = SCOPE_APP,
                                      [OBJECT_SHUFFLE] = SCOPE_SHUFFLE,
                                      [OBJECT_EXECUTOR] = SCOPE_EXECUTOR,
                                      [OBJECT_ATTEMPT] = SCOPE_ATTEMPT};
    return scopes[object->kind];
}

/* Makes the table of values in force: each level's keys over those of the level above. */
static int in_force(const struct object *object, json_t **config)
{
    const char *levels[OBJECT_FILE];
    size_t depth = 0;
    for (; object; object = is_frozen(object) ? NULL : object->parent)
        levels[depth++] = own_config(object);
    /* A shuffle may have been fixed by a release that had fewer keys. */
    int error =
        (*config = json_object()) ? config_set_text(*config, CONFIG_DEFAULTS) : out_of_memory();
    while (!error && depth-- > 0)
        error = config_set_text(*config, levels[depth]);
    return error;
}

int configure_settings(const struct folder *folder, struct settings *settings)
{
    json_auto_t *config = NULL;
    int error = in_force(&folder->object, &config);
    if (!error)
        *settings = config_settings(config);
    return error;
}

static int format_in_force(const struct object *object, unsigned scopes, struct buffer *into)
{
    json_auto_t *config = NULL;
    return in_force(object, &config) ?: config_format(config, scopes, into);
}

int configure_freeze(const struct folder *shuffle, struct buffer *into)
{
    return format_in_force(&shuffle->object, SCOPE_SHUFFLE, into);
}

int configure_show(struct object *object, struct buffer *into)
{
    HOLD(&object->catalog->lock);
    unsigned inherited = object->kind == OBJECT_ATTEMPT ? SCOPE_SHUFFLE : 0;
    return format_in_force(object, scope_of(object) | inherited, into);
}

int configure_sync(struct folder *folder)
{
    struct catalog *catalog = folder->object.catalog;
    pthread_mutex_lock(&catalog->lock);
    bool is_durable =
        folder->object.kind != OBJECT_SHUFFLE || folder->settings.durability == DURABILITY_POWER;
    pthread_mutex_unlock(&catalog->lock);
    return is_durable ? meta_sync(catalog->meta) : 0;
}

static int check_covers_commits(struct folder *shuffle, int64_t maps)
{
    struct slot *slot = RB_NFIND(slots, &shuffle->slots, &(struct slot){.number = maps});
    for (; slot; slot = RB_NEXT(slots, &shuffle->slots, slot))
        if (slot->map || slot->claimed)
            return refuse(ERANGE, "maps=%lld leaves out map %llu, which has committed; give more",
                          (long long)maps, (unsigned long long)slot->number);
    return 0;
}

/* Returns 1 if the key is to be saved, and 0 if it changes nothing. */
static int check_key(struct object *object, json_t *current, json_t *changes, const char *key)
{
    const char *value = json_string_value(json_object_get(changes, key));
    const char *was = json_string_value(json_object_get(current, key));
    bool same = config_agree(current, changes, key);
    unsigned scopes = config_scopes(key);
    if (!(scopes & scope_of(object))) {
        if (same && object->kind == OBJECT_ATTEMPT && (scopes & SCOPE_SHUFFLE))
            return 0;
        return refuse(EINVAL, "%s cannot be set here; set it in %s .config", key,
                      scopes & SCOPE_SHUFFLE ? "a shuffle's"
                      : scopes & SCOPE_APP   ? "an application's"
                                             : "an attempt's");
    }
    if (!strcmp(key, "executor") && !object_named(&app_of(object)->executors, value))
        return refuse(EINVAL, "executor '%s' is not registered; mkdir it in .executors first",
                      value);
    int64_t declared =
        object->kind == OBJECT_ATTEMPT ? parent_folder(object)->settings.partitions : UNSET;
    if (!strcmp(key, "partitions") && declared != UNSET &&
        config_settings(changes).partitions > declared)
        return refuse(EBUSY,
                      "partitions is fixed at %lld for the shuffle; an attempt can only have fewer",
                      (long long)declared);
    if (!is_frozen(object))
        return 1;
    if (same)
        return 0;
    if (!was && !strcmp(key, "maps"))
        return check_covers_commits((struct folder *)object, config_settings(changes).maps) ?: 1;
    if (!was && config_may_be_late(key))
        return 1;
    return refuse(EBUSY,
                  "%.200s is fixed (%.200s) since the shuffle has had an attempt; remove the "
                  "shuffle to change it",
                  key, was ?: "not set");
}

/* Fills `text` with the object's own keys after the change, unless nothing changes. `current`
 * becomes what would be in force. */
static int merge(struct object *object, json_t *current, json_t *changes, struct buffer *text)
{
    json_auto_t *own = json_object();
    int error = own ? config_set_text(own, own_config(object)) : out_of_memory();
    if (error)
        return error;
    bool changed = false;
    const char *key;
    json_t *value;
    json_object_foreach(changes, key, value) {
        int verdict = check_key(object, current, changes, key);
        if (verdict < 0)
            return verdict;
        changed |= verdict;
        if (verdict && (json_object_set_nocheck(own, key, value) ||
                        json_object_set_nocheck(current, key, value)))
            return out_of_memory();
    }
    error = changed ? config_format(own, ~0U, text) : 0;
    if (!error && text->size > CONFIG_SIZE_MAX)
        return refuse(EFBIG, ".config would pass %d bytes; set fewer keys", CONFIG_SIZE_MAX);
    return error;
}

static void swap_text(char **config, struct buffer *text)
{
    char *old = *config;
    *config = text->data;
    *text = (struct buffer){.data = old};
}

static int set_attempt(struct attempt *attempt, json_t *config, struct buffer *text)
{
    const char *name = json_string_value(json_object_get(config, "executor"));
    AUTO_BUFFER executor = {0};
    struct attempt_row row = attempt_row_of(attempt);
    row.config = text->data;
    int error = (name ? buffer_printf(&executor, "%s", name) : 0) ?: attempt_save(attempt, &row);
    if (error)
        return error;
    HOLD(&attempt->object.catalog->lock);
    swap_text(&attempt->config, text);
    swap_text(&attempt->executor, &executor);
    attempt->partitions = config_settings(config).partitions;
    return 0;
}

struct heir {
    struct folder *folder;
    struct settings settings;
};

/* Works out what an application's folders would inherit from `config`. */
static int inherit(struct folder *folder, json_t *config, struct buffer *heirs)
{
    struct object *child;
    RB_FOREACH(child, object_names, &folder->children) {
        if (is_frozen(child))
            continue;
        json_auto_t *inherited = json_object();
        if (!inherited || json_object_update(inherited, config))
            return out_of_memory();
        int error = config_set_text(inherited, own_config(child));
        if (error)
            return error;
        struct heir heir = {(struct folder *)child, config_settings(inherited)};
        buffer_append(heirs, &heir, sizeof heir);
    }
    return buffer_status(heirs);
}

static int set_folder(struct folder *folder, json_t *config, struct buffer *text)
{
    struct catalog *catalog = folder->object.catalog;
    struct settings settings = config_settings(config);
    struct folder_row row = folder_row_of(folder);
    row.config = text->data;
    row.used_until = clock_now() + folder_lease(&settings);
    AUTO_BUFFER heirs = {0};
    int error = inherit(folder, config, &heirs) ?: folder_save(folder, &row);
    if (error)
        return error;
    HOLD(&catalog->lock);
    swap_text(&folder->config, text);
    folder->settings = settings;
    folder->used_until = row.used_until;
    folder->was_complete |= folder->frozen && folder_is_complete(folder);
    if (folder->blocks)
        folder->blocks->settings = settings;
    BUFFER_FOREACH(struct heir, heir, &heirs)
        heir->folder->settings = heir->settings;
    waiters_wake(catalog);
    if (folder->object.kind == OBJECT_APP)
        janitor_set_timer(catalog, 0);
    return 0;
}

/* Returns 1 if a later commit may not come to make the change durable. */
static int set(struct object *object, json_t *changes)
{
    HOLD(&object->catalog->change);
    json_auto_t *config = NULL;
    AUTO_BUFFER text = {0};
    int error = object_check(object) ?: in_force(object, &config) ?:
                merge(object, config, changes, &text);
    if (error || !text.size)
        return error;
    if (object->kind == OBJECT_ATTEMPT)
        return set_attempt((struct attempt *)object, config, &text);
    return set_folder((struct folder *)object, config, &text)
               ?: is_frozen(object) || json_object_get(changes, "ttl");
}

int configure_set(struct object *object, json_t *changes)
{
    folder_note_use(object, 0);
    if (object->kind == OBJECT_ATTEMPT) {
        HOLD(&((struct attempt *)object)->lock);
        return set(object, changes);
    }
    int result = set(object, changes);
    return result > 0 ? configure_sync((struct folder *)object) : result;
}

int configure_check(struct object *object, json_t *changes)
{
    HOLD(&object->catalog->change);
    json_auto_t *config = NULL;
    AUTO_BUFFER text = {0};
    int error = object_check(object) ?: in_force(object, &config);
    return error ?: merge(object, config, changes, &text);
}

/* A line of a .config that has not ended, and what it is checked against. */
struct partial_line {
    struct object *object;
    json_t *current;
    const char *text;
};

static int check_with_ending(const struct partial_line *partial, const char *ending)
{
    AUTO_BUFFER line = {0};
    json_auto_t *changes = json_object();
    if (!changes || buffer_printf(&line, "%s%s", partial->text, ending))
        return out_of_memory();
    int error = config_set_line(changes, line.data);
    if (error)
        return error;
    const char *key = json_object_iter_key(json_object_iter(changes));
    int verdict = check_key(partial->object, partial->current, changes, key);
    return MIN(verdict, 0);
}

/* Whether the rest of `word`, from some point on, would make the line right. */
static bool can_end_like(const struct partial_line *partial, const char *word)
{
    for (; *word; word++)
        if (!check_with_ending(partial, word))
            return true;
    return false;
}

static bool can_come_right(const struct partial_line *partial, const char *key, const char *value)
{
    static const char *const words[] = {"power",
                                        "process",
                                        "none",
                                        "lz4",
                                        "zstd",
                                        "on",
                                        "off",
                                        "KiB",
                                        "min",
                                        "1",
                                        "1000000000000000000"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (can_end_like(partial, words[i]))
            return true;
    if (!strcasecmp(key, "executor") && partial->object->kind == OBJECT_ATTEMPT) {
        struct object *executor;
        RB_FOREACH(executor, object_names, &app_of(partial->object)->executors)
            if (can_end_like(partial, executor->name))
                return true;
    }
    const char *name;
    json_t *fixed;
    json_object_foreach(partial->current, name, fixed) {
        const char *was = json_string_value(fixed);
        if (strchr(key, '.') || strcasecmp(name, key) != 0)
            continue;
        /* A time has a spelling in each unit, so any number may yet become the fixed one. */
        if (!strcmp(name, "attempt_ttl") && strspn(value, "0123456789. ") == strlen(value))
            return true;
        if (strlen(was) <= NAME_LENGTH_MAX && can_end_like(partial, was))
            return true;
    }
    return false;
}

static int check_partial_line(void *context, char *text)
{
    struct partial_line *partial = context;
    partial->text = text;
    const char *equals = strchr(text, '=');
    /* Any one word may yet become a key with a dot in it. */
    if (!equals)
        return strpbrk(text, " \t") ? check_with_ending(partial, "=") : 0;
    if (!check_with_ending(partial, ""))
        return 0;
    AUTO_BUFFER name = {0};
    if (buffer_append(&name, text, equals - text))
        return out_of_memory();
    const char *key = lines_trim(name.data), *value = equals + 1 + strspn(equals + 1, " \t");
    const char *was = json_string_value(json_object_get(partial->current, key));
    if (was && !strncmp(was, value, strlen(value)) &&
        !check_with_ending(partial, was + strlen(value)))
        return 0;
    return can_come_right(partial, key, value) ? 0 : check_with_ending(partial, "");
}

int configure_check_partial(struct object *object, const struct lines *open)
{
    if (!open->partial.size)
        return 0;
    HOLD(&object->catalog->change);
    json_auto_t *config = NULL;
    int error = object_check(object) ?: in_force(object, &config);
    if (error)
        return error;
    struct partial_line partial = {.object = object, .current = config};
    AUTO_LINES lines = {.file = open->file,
                        .visit = check_partial_line,
                        .context = &partial,
                        .number = open->number};
    return lines_feed(&lines, open->partial.data, open->partial.size) ?: lines_finish(&lines);
}

static int save_owner(struct object *object, struct owner owner)
{
    if (object->kind == OBJECT_ATTEMPT) {
        struct attempt_row row = attempt_row_of((struct attempt *)object);
        row.owner = owner;
        return attempt_save((struct attempt *)object, &row);
    }
    if (object->kind == OBJECT_MAP) {
        struct map_row row = map_row_of((struct map *)object);
        row.owner = owner;
        meta_begin(object->catalog->meta);
        meta_put_map(object->catalog->meta, &row);
        return meta_end(object->catalog->meta);
    }
    struct folder_row row = folder_row_of((struct folder *)object);
    row.owner = owner;
    return folder_save((struct folder *)object, &row);
}

int configure_owner(struct object *object, struct owner owner)
{
    struct catalog *catalog = object->catalog;
    HOLD(&catalog->change);
    /* A commit has taken the attempt's row away, and must not find it put back. */
    while (object->kind == OBJECT_ATTEMPT && ((struct attempt *)object)->committing)
        pthread_cond_wait(&catalog->claim_ended, &catalog->change);
    int error = object_check(object) ?: save_owner(object, owner);
    if (error)
        return error;
    HOLD(&catalog->lock);
    object->owner = owner;
    return 0;
}
