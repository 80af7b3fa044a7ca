#include "fs/shuffle/commit.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/base/logger.h"
#include "fs/base/metrics.h"
#include "fs/shuffle/map.h"
#include "fs/shuffle/output.h"

struct commit {
    struct attempt *attempt;
    struct folder *folder;
    struct catalog *catalog;
    const char *name;
    struct output output;
    struct slot *slot; /* once claimed */
    struct map *map;   /* held */
};

static int check_against_shuffle(struct commit *commit)
{
    struct folder *shuffle = commit->folder;
    struct attempt *attempt = commit->attempt;
    struct map_row *row = &commit->output.row;
    if (attempt->slot->number >= (uint64_t)shuffle->settings.maps)
        return refuse(ERANGE, "map %llu is outside maps=%lld, which counts from 0; abort it",
                      (unsigned long long)attempt->slot->number, (long long)shuffle->settings.maps);
    if (row->blocks && shuffle->extension_users && strcmp(row->extension, shuffle->extension) != 0)
        return refuse(EINVAL, "its extension is '%s', but the shuffle's is '%s'; rename its files",
                      row->extension, shuffle->extension);
    if (row->header_digest && shuffle->header_users &&
        !output_has_header_of(&commit->output, shuffle))
        return refuse(EINVAL, ".header differs from the other maps'; write the same bytes (gzip "
                              "needs -n for that)");
    struct object *executor =
        attempt->executor ? object_named(&app_of(shuffle)->executors, attempt->executor) : NULL;
    if (attempt->executor && !executor)
        return attempt_fail(attempt, refuse(ECANCELED, "its executor was released"));
    row->executor = executor ? ((struct folder *)executor)->row : 0;
    int64_t digest =
        attempt->slot->digest_format == 1 ? commit->output.format_1_digest : row->digest;
    if (shuffle->was_complete && attempt->slot->digest && attempt->slot->digest != digest)
        return attempt_fail(attempt, refuse(ECANCELED,
                                            "the shuffle was once complete with other bytes for "
                                            "this map, which readers may have seen; write the same "
                                            "bytes, or remove the whole shuffle"));
    return 0;
}

/* The change lock is held. Returns the slot, if there is one, once no commit to it is under way. */
static struct slot *await_slot(struct attempt *attempt, const char *name)
{
    struct catalog *catalog = attempt->object.catalog;
    struct slot *slot;
    while ((slot = attempt->slot ?: folder_slot(parent_folder(attempt), 0, name)) && slot->claimed)
        pthread_cond_wait(&catalog->claim_ended, &catalog->change);
    return slot;
}

static int claim(struct commit *commit)
{
    struct attempt *attempt = commit->attempt;
    HOLD(&commit->catalog->change);
    struct slot *slot = await_slot(attempt, commit->name);
    int error = attempt_check_verb(attempt);
    if (error)
        return error;
    if (slot && slot->map)
        return refuse(EEXIST, "block '%s' is already present; remove it first", commit->name);
    /* A map's row replaces a doubtful one, but a block's would stand beside it. */
    if (!attempt->slot && commit->folder->doubtful_commits)
        return refuse(
            EIO,
            "a put that failed is still being taken back; check the store's disk, and try again");
    error = attempt->slot ? check_against_shuffle(commit)
                          : folder_add_slot(commit->folder, 0, commit->name, &slot);
    if (error || !slot)
        return error;
    HOLD(&commit->catalog->lock);
    commit->slot = slot;
    slot->claimed = attempt->committing = true;
    commit->folder->claims++;
    if (commit->output.row.header_digest && !commit->folder->header_users) {
        buffer_free(&commit->folder->header);
        commit->folder->header = commit->output.header;
        commit->folder->is_header_saved = false;
        commit->output.header = (struct buffer){0};
    }
    map_count_format(commit->folder, &commit->output.row, 1);
    return 0;
}

static int save(struct commit *commit, const char *sizes)
{
    struct attempt *attempt = commit->attempt;
    struct meta *meta = commit->catalog->meta;
    HOLD(&commit->catalog->change);
    int error = attempt_check_verb(attempt);
    if (error)
        return error;
    attempt->doubtful_log = datafile_hold(commit->map->log);
    meta_begin(meta);
    meta_put_map(meta, &commit->map->row);
    meta_put_blocks(meta, commit->map->row.datafile, sizes);
    if (attempt->slot)
        meta_drop_attempt(meta, attempt->row);
    if (!commit->folder->is_header_saved) {
        struct folder_row row = folder_row_of(commit->folder);
        meta_put_folder(meta, &row);
    }
    if (!(error = meta_end(meta)))
        commit->folder->is_header_saved = true;
    return error;
}

static int write_durably(struct commit *commit, struct datafile **sealed)
{
    struct attempt *attempt = commit->attempt;
    struct map_row *row = &commit->output.row;
    bool is_durable = datafile_options(attempt->log)->durable;
    row->folder = commit->folder->row;
    row->number = attempt->slot ? (int64_t)attempt->slot->number : attempt->row;
    row->name = attempt->slot ? NULL : commit->name;
    row->tag = attempt->tag;
    row->synced = is_durable;
    row->owner = attempt->object.owner;
    row->owner.modified = clock_file_time();
    json_auto_t *config = json_object();
    int error = config ? config_set_text(config, attempt->config) : out_of_memory();
    if (error)
        return error;
    row->origin = json_string_value(json_object_get(config, "origin"));
    AUTO_BUFFER sizes = {0};
    error = output_seal(&commit->output, sealed, &sizes) ?:
                attempt_charge(attempt, row->stored_bytes) ?: is_durable ? datafile_sync(*sealed) : 0;
    if (error)
        return error;
    commit->map = map_new(commit->folder, row, datafile_hold(*sealed));
    if (!commit->map)
        return out_of_memory();
    return save(commit, sizes.data) ?: is_durable ? meta_sync(commit->catalog->meta) : 0;
}

/* The change lock is held. An attempt written in place under the map's own name gives way to it. */
static void defeat_rivals(struct commit *commit)
{
    struct attempt *rival, *next;
    TAILQ_FOREACH_SAFE(rival, &commit->slot->attempts, in_slot, next) {
        if (rival == commit->attempt)
            continue;
        attempt_fail(rival, -EEXIST);
        if (strcmp(rival->object.name, commit->map->object.name) != 0)
            continue;
        /* If this fails, the next mount drops the rows. */
        meta_begin(commit->catalog->meta);
        meta_drop_attempt(commit->catalog->meta, rival->row);
        meta_drop_slices(commit->catalog->meta, rival->row, 0);
        meta_end(commit->catalog->meta);
        if (!commit->name)
            object_swap_ids(&rival->object, &commit->map->object);
        attempt_detach(rival);
    }
}

/* Both locks are held. */
static void publish(struct commit *commit)
{
    struct attempt *attempt = commit->attempt;
    /* The kernel may know the attempt's folder by the map's name, now or after the rename. */
    if (attempt->slot && !strcmp(commit->name ?: attempt->object.name, commit->map->object.name))
        object_swap_ids(&attempt->object, &commit->map->object);
    attempt->published = true;
    datafile_drop(attempt->doubtful_log);
    attempt->doubtful_log = NULL;
    attempt_unlink(attempt);
    map_attach(commit->map, commit->slot);
}

static int end_claim(struct commit *commit, int error)
{
    struct catalog *catalog = commit->catalog;
    struct attempt *attempt = commit->attempt;
    HOLD(&catalog->change);
    /* Its executor may have been released during the sync. */
    if (!error && !(error = attempt_check_verb(attempt))) {
        defeat_rivals(commit);
        if (attempt->checkpoints) {
            /* If this fails, the next mount drops them. */
            meta_begin(catalog->meta);
            meta_drop_slices(catalog->meta, attempt->row, 0);
            meta_end(catalog->meta);
        }
    }
    HOLD(&catalog->lock);
    commit->slot->claimed = attempt->committing = false;
    commit->folder->claims--;
    pthread_cond_broadcast(&catalog->claim_ended);
    if (!error) {
        publish(commit);
        return 0;
    }
    map_count_format(commit->folder, &commit->output.row, -1);
    commit->folder->doubtful_commits += attempt->doubtful_log != NULL;
    if (commit->slot->name && object_alive(commit->folder))
        folder_remove_slot(commit->folder, commit->slot);
    return error;
}

static int save_retraction(struct attempt *attempt)
{
    struct folder *folder = parent_folder(attempt);
    struct meta *meta = folder->object.catalog->meta;
    HOLD(&folder->object.catalog->change);
    if (attempt->slot)
        await_slot(attempt, NULL);
    meta_begin(meta);
    meta_drop_blocks(meta, datafile_options(attempt->doubtful_log)->id);
    if (!attempt->slot)
        meta_drop_map(meta, folder->row, attempt->row);
    else if (!attempt->slot->map && object_alive(folder))
        map_save_absence(folder, attempt->slot);
    if (attempt->slot && object_alive(attempt)) {
        struct attempt_row row = attempt_row_of(attempt);
        meta_put_attempt(meta, &row);
    }
    return meta_end(meta);
}

int commit_retract(struct attempt *attempt)
{
    if (!attempt->doubtful_log)
        return 0;
    int error = save_retraction(attempt) ?: meta_sync(attempt->object.catalog->meta);
    if (error)
        return error;
    if (attempt->doubtful_log != attempt->log)
        datafile_mark_discarded(attempt->doubtful_log);
    datafile_drop(attempt->doubtful_log);
    attempt->doubtful_log = NULL;
    parent_folder(attempt)->doubtful_commits--;
    return 0;
}

static int fail_commit(struct attempt *attempt, struct datafile *sealed, int error)
{
    char cause[ERROR_TEXT_MAX];
    memcpy(cause, error_text(), sizeof cause);
    attempt_fail(attempt, error);
    if (sealed && sealed != attempt->log && !attempt->doubtful_log)
        datafile_mark_discarded(sealed);
    commit_retract(attempt);
    return refuse(-error, "%s", cause);
}

static void report(const struct commit *commit, int64_t nanoseconds)
{
    metrics_add(&metrics.commits, 1);
    metrics_observe(&metrics.commit_time, nanoseconds);
    if (logger_level() < LOG_DEBUG)
        return;
    AUTO_BUFFER path = {0};
    const struct map_row *row = &commit->map->row;
    object_path(&commit->map->object, &path);
    logger_write(LOG_DEBUG, "%s %s: %lld bytes in %lld blocks, %lld stored, in %.3f ms",
                 row->name ? "put" : "commit", buffer_text(&path), (long long)row->bytes,
                 (long long)row->blocks, (long long)row->stored_bytes, (double)nanoseconds / 1e6);
}

static int run(struct commit *commit)
{
    struct attempt *attempt = commit->attempt;
    int error = attempt_await_rest(attempt);
    if (error)
        return error;
    if ((error = output_gather(&commit->output, attempt)))
        return error == -EIO ? attempt_fail(attempt, error) : error;
    if ((error = claim(commit)))
        return error;
    struct datafile *sealed = NULL;
    error = end_claim(commit, write_durably(commit, &sealed));
    if (error) {
        error = fail_commit(attempt, sealed, error);
    } else {
        if (sealed != attempt->log)
            datafile_mark_discarded(attempt->log);
        attempt_drop_files(attempt);
    }
    datafile_drop(sealed);
    return error;
}

int commit_all_partitions(struct attempt *attempt, const char *name)
{
    int64_t start = clock_now();
    struct commit commit = {attempt, parent_folder(attempt), attempt->object.catalog, name, {0}, 0,
                            0};
    IN_USE(attempt);
    HOLD(&attempt->lock);
    int error = run(&commit);
    if (!error)
        report(&commit, clock_now() - start);
    output_free(&commit.output);
    object_drop(commit.map);
    return error;
}
