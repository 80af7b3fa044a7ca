/* Committing a put, so that it becomes a named block. */
#include <string.h>

#include "fs/engine/commit/commit.h"
#include "fs/engine/write/put.h"

struct block_commit {
    struct commit commit;
    struct named_blocks *blocks;
    struct name_claim claim;
};

static struct block_commit *block_commit_of(struct commit *commit)
{
    return (struct block_commit *)commit;
}

static int lay_out_block(struct commit *commit)
{
    int error = layout_gather(&commit->layout, UNSET);
    if (error)
        return error;
    layout_describe(&commit->layout, &commit->row);
    commit->row.folder = block_commit_of(commit)->blocks->folder.row;
    commit->row.number = commit->draft->row;
    commit->row.name = commit->name;
    return 0;
}

static bool is_claimed(const struct named_blocks *blocks, const char *name)
{
    const struct name_claim *claim;
    LIST_FOREACH(claim, &blocks->claims, in_folder)
        if (!strcmp(claim->name, name))
            return true;
    return false;
}

static int claim_name(struct commit *commit, struct change *change)
{
    struct block_commit *own = block_commit_of(commit);
    while (is_claimed(own->blocks, commit->name))
        change_await_claims(change);
    int error = draft_check_verb(commit->draft);
    if (error)
        return error;
    if (object_child(own->blocks, OBJECT_NAMED_BLOCK, commit->name))
        return refuse(EEXIST, "block '%s' is already present; remove it first", commit->name);
    /* This block's row would not replace the one left behind, and both might have the same name. */
    if (own->blocks->unretracted_puts)
        return refuse(EIO, "a put that failed is still being taken back; check the store's disk, "
                           "and try again");
    change_apply(change);
    own->claim.name = commit->name;
    LIST_INSERT_HEAD(&own->blocks->claims, &own->claim, in_folder);
    return 0;
}

static struct output *new_block(struct commit *commit, struct block_source *source)
{
    return (struct output *)named_block_new(block_commit_of(commit)->blocks, &commit->row, source);
}

static int save_block(struct commit *commit, struct change *change)
{
    (void)commit;
    return change_save(change);
}

static void show_block(struct commit *commit, struct change *change)
{
    change_apply(change);
    LIST_REMOVE(&block_commit_of(commit)->claim, in_folder);
    draft_leave(commit->draft, DRAFT_COMMITTED);
    named_block_attach((struct named_block *)commit->output);
}

static void give_up_name(struct commit *commit, struct change *change)
{
    struct block_commit *own = block_commit_of(commit);
    change_apply(change);
    LIST_REMOVE(&own->claim, in_folder);
    own->blocks->unretracted_puts += commit->draft->unretracted != NULL;
}

static int retract_block(struct draft *draft)
{
    return put_retract(as_put(&draft->object));
}

int put_commit(struct put *put, const char *name)
{
    static const struct publisher publisher = {.lay_out = lay_out_block,
                                               .claim = claim_name,
                                               .new_output = new_block,
                                               .save = save_block,
                                               .show = show_block,
                                               .give_up = give_up_name,
                                               .retract = retract_block};
    struct block_commit own = {
        .commit = {.draft = &put->draft, .publisher = &publisher, .name = name},
        .blocks = blocks_of_put(put)};
    return commit_run(&own.commit);
}
