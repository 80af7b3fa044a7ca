/* An attempt's folder, which holds ordinary files. */
#include "fs/namespace/folders/folders.h"
#include "fs/namespace/folders/in_place.h"
#include "fs/namespace/handles/handles.h"

static int lookup_file(const struct place *folder, const struct name_request *request,
                       struct entry *entry)
{
    AUTO_UNREF struct file *file = NULL;
    int error = attempt_find_file(as_attempt(folder->object), request->name, &file);
    if (!error)
        entry_for_file(file, entry);
    return error;
}

static int list_files(const struct place *folder, struct listing *listing)
{
    return attempt_list_files(as_attempt(folder->object), &listing->words);
}

static int create_file(const struct place *folder, const struct name_request *request,
                       struct entry *entry, struct handle **handle)
{
    struct attempt *attempt = as_attempt(folder->object);
    AUTO_UNREF struct file *file = NULL;
    int error = in_place_check_create(attempt, request->caller, request->flags);
    if (error || (error = attempt_create_file(attempt, request->name, owner_for(folder, request),
                                              access_for(request->flags), &file)))
        return error;
    entry_for_file(file, entry);
    return handle_adopt_file(folder->space, file, request->flags, handle);
}

static int unlink_file(const struct place *folder, const char *name)
{
    return attempt_remove_file(as_attempt(folder->object), name);
}

static int rename_file(const struct place *folder, const char *name, const char *new_name)
{
    return attempt_rename_file(as_attempt(folder->object), name, new_name);
}

const struct folder_operations attempt_folder = {
    .lookup = lookup_file,
    .list = list_files,
    .create = create_file,
    .unlink = unlink_file,
    .rename = rename_file,
    .advice = "an attempt holds only plain files; write them directly in it"};
