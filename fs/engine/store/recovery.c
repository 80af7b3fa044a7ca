#include "fs/engine/store/recovery.h"

#include "fs/engine/core/refusals.h"
#include "fs/engine/manage/release.h"
#include "fs/engine/model/named_blocks.h"
#include "fs/engine/model/slot.h"
#include "fs/engine/store/load.h"
#include "fs/engine/write/checkpoint.h"

/* A data file that no row needs is from an attempt whose row was lost, or a removal that was cut
 * short. That can be believed only of a sound meta.db. */
static int discard_stray_datafiles(struct loading *loading)
{
    struct store *store = loading->store;
    bool is_checked = false;
    VECTOR_FOREACH(found, &loading->datafiles) {
        if (found->is_wanted)
            continue;
        int error = is_checked ? 0 : meta_check(store->domain.meta);
        if (error)
            return error;
        is_checked = true;
        struct datafile *stray = datafile_new((struct datafile_options){
            .context = &store->datafiles, .volume = store->volume, .id = found->id});
        if (!stray)
            return out_of_memory();
        datafile_adopt(stray);
        datafile_discard(stray);
    }
    return 0;
}

static void withdraw_output(struct output *output)
{
    error_set("it was committed with durability=process, and had not all reached the disk when the "
              "machine stopped, so it was withdrawn; run it again");
    refusals_note_failure(&output->object, -ENODATA);
    AUTO_CHANGE change = change_begin(output->object.domain);
    if (!output_release(output, &change))
        return;
    /* On a full or read-only store the row stays, for the next mount to find again. */
    change_apply(&change);
    if (as_map(&output->object))
        slot_detach(as_map(&output->object), false);
    else
        named_block_detach((struct named_block *)output, false);
}

/* After a machine crash, an output that did not wait for the disk may be only partly on it. */
static int withdraw_torn_outputs(struct store *store)
{
    struct output *output, *next;
    TAILQ_FOREACH_SAFE(output, &store->schedule.unsynced, in_unsynced, next) {
        int error = output->source->operations->verify(output->source);
        if (error == -ENOMEM)
            return error;
        if (error == -EUCLEAN) {
            withdraw_output(output);
        } else if (error) {
            /* Its row stays marked, and what cannot be read of it gives EIO. */
            refusals_note_failure(&output->object, error);
            output_leave_unsynced(output);
        }
    }
    return 0;
}

/* These rows do no harm, so a full disk that keeps them must not stop the mount. */
static void drop_stale_rows(struct loading *loading)
{
    AUTO_CHANGE change = change_begin(&loading->store->domain);
    VECTOR_FOREACH(row, &loading->stale_attempts)
        meta_drop_attempt(change_meta(&change), *row);
    meta_drop_orphan_slices(change_meta(&change));
    change_save(&change);
}

int recovery_run(struct store *store)
{
    __attribute__((cleanup(loading_free))) struct loading loading = {.store = store};
    int error = load_objects(&loading);
    if (error || (error = discard_stray_datafiles(&loading)) ||
        (error = withdraw_torn_outputs(store)))
        return error;
    VECTOR_FOREACH(attempt, &loading.attempts)
        if ((error = checkpoints_restore(as_attempt(*attempt))))
            return error;
    if (!store->read_only)
        drop_stale_rows(&loading);
    return 0;
}
