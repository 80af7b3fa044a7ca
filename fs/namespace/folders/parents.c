/* The folders that hold folders of one kind: the top, an application, and its .executors. */
#include <string.h>

#include "fs/namespace/folders/folders.h"

static enum object_kind kind_of_children(const struct place *folder)
{
    if (folder->kind == PLACE_TOP)
        return OBJECT_APP;
    return folder->kind == PLACE_APP ? OBJECT_SHUFFLE : OBJECT_EXECUTOR;
}

static int lookup_child(const struct place *folder, const struct name_request *request,
                        struct entry *entry)
{
    bool is_blocks = folder->kind == PLACE_APP && !strcmp(request->name, BLOCKS_FOLDER);
    AUTO_UNREF struct object *child = object_find(
        folder->object, is_blocks ? OBJECT_NAMED_BLOCKS : kind_of_children(folder), request->name);
    if (!child)
        return -ENOENT;
    entry_for_object(folder->space, child, entry);
    return 0;
}

static int list_blocks_folder_if_used(struct object *app, struct listing *listing)
{
    AUTO_UNREF struct object *blocks = object_find(app, OBJECT_NAMED_BLOCKS, BLOCKS_FOLDER);
    struct usage usage = {0};
    int error = blocks ? object_usage(blocks, &usage) : 0;
    return usage.blocks ? names_add(&listing->words, BLOCKS_FOLDER) : error;
}

static int list_children(const struct place *folder, struct listing *listing)
{
    listing->holds_folders = listing->is_worth_lookup = true;
    int error = folder->kind == PLACE_APP ? list_blocks_folder_if_used(folder->object, listing) : 0;
    return error ? error : object_list(folder->object, kind_of_children(folder), &listing->words);
}

static int make_child(const struct place *folder, const struct name_request *request,
                      struct entry *entry)
{
    AUTO_UNREF struct object *child = NULL;
    int error = object_create(folder->object, kind_of_children(folder), request->name,
                              owner_for(folder, request), &child);
    if (!error)
        entry_for_object(folder->space, child, entry);
    return error;
}

const struct folder_operations parent_folder = {.lookup = lookup_child,
                                                .list = list_children,
                                                .mkdir = make_child,
                                                .advice = ADVICE_TO_USE_ATTEMPTS};
