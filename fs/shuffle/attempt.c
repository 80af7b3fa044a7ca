#include "fs/shuffle/attempt.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/metrics.h"
#include "fs/shuffle/commit.h"
#include "fs/shuffle/configure.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/janitor.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/names.h"

/* close() returns before the daemon hears of it. */
#define CLOSE_GRACE (NANOSECONDS / 2)

#define LOST "another attempt has committed this map"

static void destroy(struct object *object)
{
    struct attempt *attempt = (struct attempt *)object;
    datafile_drop(attempt->log);
    datafile_drop(attempt->doubtful_log);
    buffer_free(&attempt->deleted_keys);
    buffer_free(&attempt->in_place.ancestors);
    free(attempt->config);
    free(attempt->executor);
    free(attempt->cause);
    free(attempt->last_refusal);
}

static int new_attempt(struct folder *folder, const struct attempt_row *row, struct attempt **made)
{
    struct catalog *catalog = folder->object.catalog;
    struct attempt *attempt = *made = object_new(catalog, &folder->object, OBJECT_ATTEMPT,
                                                 sizeof *attempt, row->name, row->owner);
    if (!attempt)
        return out_of_memory();
    attempt->object.destroy = destroy;
    attempt->row = row->id;
    attempt->settings = folder->settings;
    attempt->partitions = UNSET;
    const char *dot = strchr(attempt->object.name, '.');
    attempt->tag = dot ? dot + 1 : NULL;
    pthread_mutex_init(&attempt->lock, NULL);
    pthread_cond_init(&attempt->writer_left, NULL);
    TAILQ_INIT(&attempt->changed_files);
    attempt->log = datafile_new(
        (struct datafile_options){.context = &catalog->data,
                                  .volume = catalog->volume,
                                  .id = row->id,
                                  .compression = folder->settings.compression,
                                  .durable = folder->settings.durability == DURABILITY_POWER});
    if (!attempt->log)
        return out_of_memory();
    return 0;
}

/* The catalog's lock is held for these four. */
static void link_attempt(struct attempt *attempt)
{
    struct folder *folder = parent_folder(attempt);
    RB_INSERT(object_names, &folder->attempts, object_hold(attempt));
    if (attempt->slot)
        TAILQ_INSERT_TAIL(&attempt->slot->attempts, attempt, in_slot);
    folder_account(folder, (struct usage){.attempts = 1});
}

static void list_open(struct attempt *attempt, bool open)
{
    struct catalog *catalog = attempt->object.catalog;
    if (open == attempt->is_listed_open)
        return;
    attempt->is_listed_open = open;
    catalog->open_attempt_count += open ? 1 : -1;
    if (!open) {
        TAILQ_REMOVE(&catalog->open_attempts, attempt, in_open);
        return;
    }
    TAILQ_INSERT_TAIL(&catalog->open_attempts, attempt, in_open);
    folder_note_use(&attempt->object, 0);
    if (attempt->settings.attempt_ttl != UNSET)
        janitor_set_timer(catalog, attempt->used_at + attempt->settings.attempt_ttl);
}

static void set_charge(struct attempt *attempt, int64_t bytes)
{
    folder_account(parent_folder(attempt),
                   (struct usage){.attempt_bytes = bytes - attempt->charged});
    attempt->charged = bytes;
}

static void queue_to_shed(struct attempt *attempt)
{
    struct catalog *catalog = attempt->object.catalog;
    if (attempt->is_queued)
        return;
    attempt->is_queued = true;
    object_hold(attempt);
    TAILQ_INSERT_TAIL(&catalog->attempts_to_shed, attempt, to_shed);
    janitor_wake(catalog);
}

static int check_open_count(struct catalog *catalog)
{
    HOLD(&catalog->lock);
    if (catalog->open_attempt_count < OPEN_ATTEMPTS_MAX)
        return 0;
    return refuse(EMLINK, "%d attempts are open, which is the limit; commit or abort some",
                  OPEN_ATTEMPTS_MAX);
}

/* Saves a new attempt, and with the first one the shuffle's settings, which it fixes. */
static int save_begin(struct attempt *attempt, const struct attempt_row *row)
{
    struct folder *shuffle = parent_folder(attempt);
    struct catalog *catalog = shuffle->object.catalog;
    AUTO_BUFFER config = {0};
    bool had_slot = folder_slot(shuffle, row->map, NULL);
    int error = (shuffle->frozen ? 0 : configure_freeze(shuffle, &config))
                    ?: folder_add_slot(shuffle, row->map, NULL, &attempt->slot);
    if (error)
        return error;
    meta_begin(catalog->meta);
    if (!shuffle->frozen) {
        struct folder_row frozen = folder_row_of(shuffle);
        frozen.config = config.data;
        frozen.frozen = true;
        meta_put_folder(catalog->meta, &frozen);
    }
    meta_put_attempt(catalog->meta, row);
    error = meta_end(catalog->meta);
    HOLD(&catalog->lock);
    if (error && !had_slot)
        folder_remove_slot(shuffle, attempt->slot);
    if (!error && !shuffle->frozen) {
        free(shuffle->config);
        shuffle->config = config.data;
        shuffle->frozen = true;
        config = (struct buffer){0};
    }
    return error;
}

int attempt_begin(struct folder *folder, const char *name, struct owner owner,
                  struct attempt **begun)
{
    struct catalog *catalog = folder->object.catalog;
    bool in_shuffle = folder->object.kind == OBJECT_SHUFFLE;
    uint64_t map = 0;
    const char *tag;
    if (in_shuffle && !name_is_attempt(name, &map, &tag))
        return refuse(EINVAL, "a shuffle holds only attempts; name it MAP.TAG, where MAP is a "
                              "number below 2^63");
    HOLD(&catalog->change);
    int error = object_check(folder) ?: check_open_count(catalog) ?:
                volume_check_room(catalog->volume, 1);
    if (error)
        return error;
    struct slot *slot = in_shuffle ? folder_slot(folder, map, NULL) : NULL;
    bool lost = slot && slot->map;
    if (object_named(&folder->attempts, name) || (lost && !strcmp(name, slot->map->object.name)))
        return -EEXIST;
    struct attempt_row row = {
        datafile_new_id(&catalog->data), folder->row, map, name, NULL, lost, owner};
    AUTO_DROP struct attempt *attempt = NULL;
    error = new_attempt(folder, &row, &attempt) ?: in_shuffle ? save_begin(attempt, &row) : 0;
    if (error)
        return error;
    HOLD(&catalog->lock);
    attempt->failure = lost ? -EEXIST : 0;
    attempt->cause = lost ? strdup(LOST) : NULL;
    link_attempt(attempt);
    list_open(attempt, !lost);
    *begun = object_hold(attempt);
    return 0;
}

int attempt_restore(struct folder *shuffle, const struct attempt_row *row, struct attempt **made)
{
    AUTO_DROP struct attempt *attempt = NULL;
    json_auto_t *config = json_object();
    int error = new_attempt(shuffle, row, &attempt)
                    ?: config ? config_set_text(config, row->config)
                              : out_of_memory();
    if (error || (error = folder_add_slot(shuffle, row->map, NULL, &attempt->slot)))
        return error;
    const char *executor = json_string_value(json_object_get(config, "executor"));
    bool lost = row->lost || attempt->slot->map;
    attempt->partitions = config_settings(config).partitions;
    attempt->forgot_files = true;
    attempt->failure = lost ? -EEXIST : -ECANCELED;
    if ((row->config && !(attempt->config = strdup(row->config))) ||
        (executor && !(attempt->executor = strdup(executor))) ||
        !(attempt->cause = strdup(lost ? LOST : "the daemon restarted")))
        return out_of_memory();
    link_attempt(*made = attempt);
    if (lost && !row->lost)
        queue_to_shed(attempt);
    return 0;
}

struct attempt_row attempt_row_of(const struct attempt *attempt)
{
    return (struct attempt_row){.id = attempt->row,
                                .folder = parent_folder(attempt)->row,
                                .map = attempt->slot ? attempt->slot->number : 0,
                                .name = attempt->object.name,
                                .config = attempt->config,
                                .lost = attempt->failure == -EEXIST,
                                .owner = attempt->object.owner};
}

int attempt_save(struct attempt *attempt, const struct attempt_row *row)
{
    struct meta *meta = attempt->object.catalog->meta;
    meta_begin(meta);
    meta_put_attempt(meta, row);
    if (row->lost)
        meta_drop_slices(meta, row->id, 0);
    return meta_end(meta);
}

int attempt_fail(struct attempt *attempt, int error)
{
    int failure = error;
    if (error != -ENOSPC && error != -EDQUOT && error != -EIO && error != -EEXIST)
        failure = -ECANCELED;
    HOLD(&attempt->object.catalog->lock);
    if (attempt->object.gone || (attempt->failure && failure != -EEXIST))
        return error;
    metrics_add(&metrics.failed_attempts, !attempt->failure);
    attempt->failure = failure;
    free(attempt->cause);
    attempt->cause = strdup(failure == -EEXIST ? LOST : error_text());
    if (failure == -EEXIST)
        attempt->kept = 0;
    set_charge(attempt, attempt->kept);
    list_open(attempt, !attempt->slot);
    queue_to_shed(attempt);
    return error;
}

struct attempt *attempt_begin_use(struct attempt *attempt)
{
    folder_note_use(&attempt->object, 1);
    return attempt;
}

void attempt_end_use(struct attempt **attempt)
{
    folder_note_use(&(*attempt)->object, -1);
}

int attempt_check_verb(struct attempt *attempt)
{
    int error = object_check(attempt);
    if (error || !attempt->failure)
        return error;
    HOLD(&attempt->object.catalog->lock);
    return refuse(-attempt->failure, "the attempt has failed (%s); %s",
                  attempt->cause ?: "no memory",
                  attempt->failure == -EEXIST ? "abort it"
                  : attempt->slot             ? "create .rollback in it, or abort it"
                                              : "remove it");
}

int attempt_check(struct attempt *attempt)
{
    if (!object_alive(attempt))
        return refuse(ECANCELED, "the attempt was aborted or removed; start another");
    return attempt_check_verb(attempt) ? -ECANCELED : 0;
}

void attempt_note_refusal(struct attempt *attempt)
{
    HOLD(&attempt->object.catalog->lock);
    free(attempt->last_refusal);
    attempt->last_refusal = strdup(error_text());
}

int attempt_await_writers(struct attempt *attempt, const struct file *file)
{
    const int *writers = file ? &file->writers : &attempt->writers;
    struct timespec deadline = clock_deadline(CLOSE_GRACE);
    while (*writers && !pthread_cond_clockwait(&attempt->writer_left, &attempt->lock,
                                               CLOCK_MONOTONIC, &deadline))
        ;
    if (!*writers)
        return 0;
    struct object *open = RB_MIN(object_names, &attempt->files);
    while (open && !((struct file *)open)->writers)
        open = RB_NEXT(object_names, &attempt->files, open);
    return refuse(EBUSY, "'%s' is still open or mapped for writing; close it first",
                  open && attempt->slot ? open->name : attempt->object.name);
}

int attempt_await_rest(struct attempt *attempt)
{
    int error = attempt_check_verb(attempt) ?: attempt_await_writers(attempt, NULL);
    return error ?: attempt_check_verb(attempt);
}

int attempt_charge(struct attempt *attempt, int64_t bytes)
{
    struct folder *app = app_of(attempt);
    HOLD(&attempt->object.catalog->lock);
    int64_t growth = bytes - attempt->charged, quota = app->settings.quota;
    if (attempt->failure || attempt->object.gone)
        return 0;
    if (growth > 0 && quota != UNSET &&
        app->usage.stored_bytes + app->usage.attempt_bytes + growth > quota)
        return refuse(EDQUOT,
                      "application '%s' would pass its quota of %lld bytes, in which attempts "
                      "count with all that they have overwritten or deleted; release a shuffle, "
                      "abort an attempt, or raise quota",
                      app->object.name, (long long)quota);
    set_charge(attempt, bytes);
    return 0;
}

void attempt_keep(struct attempt *attempt, int64_t bytes)
{
    HOLD(&attempt->object.catalog->lock);
    if (attempt->failure == -EEXIST || attempt->object.gone)
        return;
    attempt->kept = bytes;
    set_charge(attempt, bytes);
}

int attempt_reopen(struct attempt *attempt)
{
    struct catalog *catalog = attempt->object.catalog;
    int error = attempt->failure ? check_open_count(catalog) : 0;
    if (error)
        return error;
    HOLD(&catalog->lock);
    if (attempt->failure == -EEXIST)
        return refuse(EEXIST, LOST "; abort this one");
    if ((error = object_check(attempt)))
        return error;
    attempt->failure = 0;
    free(attempt->cause);
    attempt->cause = NULL;
    attempt->kept = datafile_footprint(attempt->log);
    set_charge(attempt, attempt->kept);
    list_open(attempt, true);
    return 0;
}

void attempt_unlink(struct attempt *attempt)
{
    struct folder *folder = parent_folder(attempt);
    attempt->object.gone = true;
    set_charge(attempt, 0);
    list_open(attempt, false);
    folder_account(folder, (struct usage){.attempts = -1});
    if (attempt->slot)
        TAILQ_REMOVE(&attempt->slot->attempts, attempt, in_slot);
    RB_REMOVE(object_names, &folder->attempts, &attempt->object);
    object_drop(attempt);
}

void attempt_detach(struct attempt *attempt)
{
    HOLD(&attempt->object.catalog->lock);
    queue_to_shed(attempt);
    attempt_unlink(attempt);
}

int attempt_abort(struct attempt *attempt)
{
    struct catalog *catalog = attempt->object.catalog;
    HOLD(&attempt->lock);
    HOLD(&catalog->change);
    int error = object_check(attempt);
    if (!error && attempt->slot) {
        meta_begin(catalog->meta);
        meta_drop_attempt(catalog->meta, attempt->row);
        meta_drop_slices(catalog->meta, attempt->row, 0);
        if (!attempt->slot->map && !attempt->slot->claimed)
            map_save_absence(parent_folder(attempt), attempt->slot);
        error = meta_end(catalog->meta);
    }
    if (error)
        return error;
    metrics_add(&metrics.aborts, 1);
    attempt_detach(attempt);
    return 0;
}

void attempt_drop_files(struct attempt *attempt)
{
    while (!RB_EMPTY(&attempt->files))
        file_unlink((struct file *)RB_ROOT(&attempt->files));
    buffer_free(&attempt->deleted_keys);
}

static void save_loss(struct attempt *attempt)
{
    HOLD(&attempt->object.catalog->change);
    struct attempt_row row = attempt_row_of(attempt);
    /* If this fails, the next mount sees the winner and comes here again. */
    if (object_alive(attempt))
        attempt_save(attempt, &row);
}

int attempt_shed(struct attempt *attempt)
{
    bool is_alive = object_alive(attempt);
    if (attempt->published || (is_alive && !attempt->failure))
        return 0;
    struct object *file;
    RB_FOREACH(file, object_names, &attempt->files)
        extents_truncate(&((struct file *)file)->extents, 0);
    if (!is_alive)
        attempt_drop_files(attempt);
    int error = commit_retract(attempt);
    if (error || !attempt->log)
        return error;
    datafile_reset(attempt->log);
    if (is_alive && attempt->failure != -EEXIST) {
        error = datafile_trim(attempt->log, attempt->checkpoint.stored);
        return error == -ENOENT ? 0 : error;
    }
    if (is_alive)
        save_loss(attempt);
    datafile_discard(attempt->log);
    attempt->log = NULL;
    attempt->checkpoints = 0;
    return 0;
}

size_t attempt_memory(struct attempt *attempt)
{
    size_t bytes = sizeof *attempt + attempt->deleted_keys.capacity;
    if (attempt->log)
        bytes += datafile_memory(attempt->log);
    struct object *file;
    RB_FOREACH(file, object_names, &attempt->files)
        bytes += sizeof(struct file) + strlen(file->name) + 1 +
                 ((struct file *)file)->extents.count * sizeof(struct extent);
    return bytes;
}
