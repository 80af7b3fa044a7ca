/* Committing an attempt, so that it becomes its slot's map. */
#include <string.h>

#include "fs/engine/commit/commit.h"
#include "fs/engine/commit/digest.h"
#include "fs/engine/commit/given_checksums.h"
#include "fs/engine/commit/header.h"
#include "fs/engine/commit/line_ends.h"
#include "fs/engine/model/app.h"
#include "fs/engine/model/extension.h"
#include "fs/engine/model/slot.h"
#include "fs/engine/write/attempt.h"

struct map_commit {
    struct commit commit;
    struct attempt *attempt;
    struct shuffle *shuffle;
    struct header header;
    struct digests digests;
};

static struct map_commit *map_commit_of(struct commit *commit)
{
    return (struct map_commit *)commit;
}

/* Gives UNSET if neither the attempt nor its shuffle declares any. */
static int64_t declared_partitions(const struct attempt *attempt)
{
    int64_t own = attempt->config.partitions, inherited = attempt->draft.settings.partitions;
    return own == UNSET || inherited == UNSET ? MAX(own, inherited) : MIN(own, inherited);
}

/* It may have been set since the attempt began. */
static int64_t header_setting_of(struct shuffle *shuffle)
{
    LOCK(&shuffle->domain.lock);
    return shuffle->folder.in_force.header;
}

static int lay_out_map(struct commit *commit)
{
    struct map_commit *own = map_commit_of(commit);
    struct attempt *attempt = own->attempt;
    struct layout *layout = &commit->layout;
    int64_t partitions = declared_partitions(attempt);
    int error = layout_gather(layout, partitions);
    own->header.setting = header_setting_of(own->shuffle);
    if (error || (error = given_checksums_check(layout)) ||
        (error = header_gather(&own->header, layout, own->shuffle)) ||
        (error = line_ends_gather(layout, header_newline(&own->header))) ||
        (error = given_checksums_follow_edits(layout)) ||
        (error = digests_compute(&own->digests, layout, &own->header)))
        return error;
    struct map_row *row = &commit->row;
    layout_describe(layout, row);
    row->folder = own->shuffle->folder.row;
    row->number = attempt->slot->number;
    row->tag = attempt->tag;
    row->origin = attempt->config.origin;
    row->partitions = partitions == UNSET ? 0 : partitions;
    row->header_digest = own->header.digest;
    row->header_mode = own->header.file ? layout_mode(row, own->header.file) : 0;
    row->digest = own->digests.current;
    row->digest_format = DIGEST_FORMAT;
    return 0;
}

static int check_against_shuffle(struct map_commit *own)
{
    const struct map_row *row = &own->commit.row;
    const struct map_format *format = &own->shuffle->format;
    int64_t maps = own->shuffle->folder.in_force.maps;
    if (maps != UNSET && row->number >= maps)
        return refuse(ERANGE, "map %lld is outside maps=%lld, which counts from 0; abort it",
                      (long long)row->number, (long long)maps);
    if (row->blocks && format->extension_users && strcmp(row->extension, format->extension) != 0)
        return refuse(EINVAL, "its extension is '%s', but the shuffle's is '%s'; rename its files",
                      row->extension, format->extension);
    enum newline other = row->newline == NEWLINE_LF ? NEWLINE_CRLF : NEWLINE_LF;
    if (row->newline && format->newline_users[other])
        return refuse(EINVAL,
                      "its lines end in %s and the other maps' in %s, which table readers refuse "
                      "in one file; write %s",
                      newline_name(row->newline), newline_name(other), newline_name(other));
    if (own->header.setting != HEADER_INLINE &&
        own->shuffle->folder.in_force.header == HEADER_INLINE && format_is_table(row->extension))
        return refuse(EINVAL, "header=inline was set during the commit; commit again");
    if (!row->header_digest || !format->header_users)
        return 0;
    return header_check(&own->header, &own->commit.layout, own->shuffle);
}

/* These are refusals that no change to the attempt's files could mend. */
static int check_still_wanted(struct map_commit *own)
{
    const char *name = own->attempt->config.executor;
    const struct executor *executor = name ? app_executor(app_of(own->shuffle), name) : NULL;
    if (name && !executor)
        return refuse(ECANCELED, "its executor was released");
    own->commit.row.executor = executor ? executor->folder.row : 0;
    const struct slot *slot = own->attempt->slot;
    if (own->shuffle->was_complete && slot->digest &&
        slot->digest != digests_in_format(&own->digests, slot->digest_format))
        return refuse(ECANCELED, "the shuffle was once complete with other bytes for this map, "
                                 "which readers may have seen; write the same bytes, or remove the "
                                 "whole shuffle");
    return 0;
}

static int claim_slot(struct commit *commit, struct change *change)
{
    struct map_commit *own = map_commit_of(commit);
    struct slot *slot = own->attempt->slot;
    struct map_format *format = &own->shuffle->format;
    while (slot->claimant)
        change_await_claims(change);
    int error = draft_check_verb(commit->draft);
    if (error || (error = check_against_shuffle(own)))
        return error;
    if ((error = check_still_wanted(own)))
        return draft_fail(commit->draft, error);
    ASSERT(!slot->map);
    change_apply(change);
    slot->claimant = own->attempt;
    own->shuffle->claims++;
    if (commit->row.header_digest && !format->header_users) {
        buffer_free(&format->header);
        format->header = own->header.stored;
        format->is_header_saved = false;
        own->header.stored = (struct buffer){0};
    }
    shuffle_count_format(own->shuffle, &commit->row, 1);
    return 0;
}

static struct output *new_map(struct commit *commit, struct block_source *source)
{
    struct map_commit *own = map_commit_of(commit);
    return (struct output *)map_new(own->shuffle, own->attempt->slot, &commit->row, source);
}

/* The checkpoints' rows stay until the commit is durable, since a retraction would need them. */
static int save_map(struct commit *commit, struct change *change)
{
    struct shuffle *shuffle = map_commit_of(commit)->shuffle;
    meta_drop_attempt(change_meta(change), commit->draft->row);
    if (!shuffle->format.is_header_saved)
        folder_put_row(&shuffle->folder, change);
    int error = change_save(change);
    if (!error)
        shuffle->format.is_header_saved = true;
    return error;
}

static void end_slot_claim(struct map_commit *own, struct change *change)
{
    change_apply(change);
    own->attempt->slot->claimant = NULL;
    own->shuffle->claims--;
}

static void show_map(struct commit *commit, struct change *change)
{
    struct map_commit *own = map_commit_of(commit);
    struct attempt *attempt = own->attempt, *rival;
    struct map *map = (struct map *)commit->output;
    const char *name = map->output.object.name;
    /* An attempt that is written in place under the map's name must give way to it. */
    struct attempt *namesake = object_child(own->shuffle, OBJECT_ATTEMPT, name);
    if (namesake && namesake != attempt)
        attempt_save_removal(namesake, change);
    if (attempt->checkpoints.count)
        meta_drop_slices(change_meta(change), attempt->draft.row, 0);
    /* If this fails, the next mount drops the rows. */
    change_save(change);
    end_slot_claim(own, change);

    if (commit->name ? !strcmp(commit->name, name) : namesake != NULL)
        object_swap_ids(commit->name ? attempt : namesake, map);
    attempt_leave(attempt, DRAFT_COMMITTED);
    TAILQ_FOREACH(rival, &map->slot->attempts, in_slot)
        draft_lose(&rival->draft);
    if (namesake && namesake != attempt)
        attempt_leave(namesake, DRAFT_ABORTED);
    slot_attach(map);
}

static void give_up_slot(struct commit *commit, struct change *change)
{
    struct map_commit *own = map_commit_of(commit);
    end_slot_claim(own, change);
    shuffle_count_format(own->shuffle, &commit->row, -1);
}

static int retract_map(struct draft *draft)
{
    return attempt_retract(as_attempt(&draft->object));
}

int attempt_commit(struct attempt *attempt, const char *new_name, const struct caller *caller)
{
    static const struct publisher publisher = {.lay_out = lay_out_map,
                                               .claim = claim_slot,
                                               .new_output = new_map,
                                               .save = save_map,
                                               .show = show_map,
                                               .give_up = give_up_slot,
                                               .retract = retract_map};
    struct map_commit own = {
        .commit = {.draft = &attempt->draft, .publisher = &publisher, .name = new_name},
        .attempt = attempt,
        .shuffle = shuffle_of_attempt(attempt),
        .header.has_other_users = caller->checked};
    int error = commit_run(&own.commit);
    header_free(&own.header);
    return error;
}
