/* An application's .blocks. A name that starts with a dot is a put, and any other is a
 * named block. */
#include "fs/namespace/folders/folders.h"
#include "fs/namespace/handles/handles.h"

static struct object *find_put_or_block(const struct place *folder, const char *name)
{
    return object_find(folder->object, name[0] == '.' ? OBJECT_PUT : OBJECT_NAMED_BLOCK, name);
}

static int lookup_put_or_block(const struct place *folder, const struct name_request *request,
                               struct entry *entry)
{
    AUTO_UNREF struct object *found = find_put_or_block(folder, request->name);
    if (found && !as_put(found))
        return lookup_block(folder, found, 0, request, entry);
    AUTO_UNREF struct file *file = found ? put_file(as_put(found)) : NULL;
    if (!file)
        return -ENOENT;
    entry_for_file(file, entry);
    return 0;
}

static int list_named_blocks(const struct place *folder, struct listing *listing)
{
    listing->is_worth_lookup = true;
    return object_list(folder->object, OBJECT_NAMED_BLOCK, &listing->words);
}

static int create_put(const struct place *folder, const struct name_request *request,
                      struct entry *entry, struct handle **handle)
{
    if (request->name[0] != '.')
        return refuse_change_in(folder);
    AUTO_UNREF struct file *file = NULL;
    int error = put_begin(as_named_blocks(folder->object), request->name,
                          owner_for(folder, request), access_for(request->flags), &file);
    if (error)
        return error;
    entry_for_file(file, entry);
    if ((error = handle_adopt_file(folder->space, file, request->flags, handle)))
        object_remove(object_parent(file), request->caller);
    return error;
}

/* The kernel has checked that the caller may remove the name. */
static int unlink_put_or_block(const struct place *folder, const char *name)
{
    AUTO_UNREF struct object *found = find_put_or_block(folder, name);
    return found ? object_remove(found, &(struct caller){0}) : -ENOENT;
}

static bool is_block_name(struct object *child, const char *new_name)
{
    return as_put(child) && new_name[0] != '.';
}

const struct folder_operations blocks_folder = {
    .lookup = lookup_put_or_block,
    .list = list_named_blocks,
    .create = create_put,
    .unlink = unlink_put_or_block,
    .is_commit = is_block_name,
    .advice = "a block is written under a name that starts with a dot, and then renamed; or use "
              "shufflefs put"};
