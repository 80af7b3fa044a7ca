#include "fs/engine/model/named_blocks.h"

#include "fs/base/clock.h"
#include "fs/engine/model/app.h"

static const struct object_type folder_type = {.kind = OBJECT_NAMED_BLOCKS,
                                               .destroy = folder_destroy};
static const struct object_type block_type = {.kind = OBJECT_NAMED_BLOCK,
                                              .destroy = output_destroy};

int named_blocks_new(struct folder *app, const struct folder_row *row, struct folder **made)
{
    int error = folder_new(&folder_type, sizeof(struct named_blocks), app, row, made);
    if (error)
        return error;
    struct named_blocks *blocks = (struct named_blocks *)*made;
    domain_init(&blocks->domain, app->object.domain);
    blocks->folder.object.domain = &blocks->domain;
    blocks->account.ledger = &app_of(blocks)->ledger;
    return 0;
}

struct named_block *named_block_new(struct named_blocks *blocks, const struct map_row *row,
                                    struct block_source *source)
{
    return output_new(&block_type, sizeof(struct named_block), blocks, row->name, row, source);
}

void named_block_save_removal(const struct named_block *block, struct change *change)
{
    const struct map_row *row = &block->output.row;
    meta_drop_map(change_meta(change), row->folder, row->number);
    meta_drop_blocks(change_meta(change), row->datafile);
}

void named_block_attach(struct named_block *block)
{
    output_enter(&block->output, &as_named_blocks(object_parent(block))->account);
    object_link(block);
}

void named_block_detach(struct named_block *block, bool discard)
{
    const struct map_row *row = &block->output.row;
    output_give_up_bytes(&block->output, discard);
    account_add(block->output.account,
                (struct usage){.blocks = -row->blocks, .bytes = -row->bytes});
    object_unlink(block);
}
