/* An attempt's folder and the partition folders in it, which hold ordinary files. */
#include "fs/namespace/folders/folders.h"
#include "fs/namespace/folders/in_place.h"
#include "fs/namespace/handles/handles.h"

static int lookup_file(const struct place *folder, const struct name_request *request,
                       struct entry *entry)
{
    AUTO_UNREF struct file *file = NULL;
    int error = attempt_find_file(folder->object, request->name, &file);
    if (!error)
        entry_for_file(file, entry);
    return error;
}

static int list_files(const struct place *folder, struct listing *listing)
{
    return attempt_list_files(folder->object, &listing->words);
}

static int make_partition_folder(const struct place *folder, const struct name_request *request,
                                 struct entry *entry)
{
    if (namespace_is_verb(request->name))
        return refuse(EPERM, "a verb is no folder; create it as a file");
    AUTO_UNREF struct file *made = NULL;
    int error =
        attempt_create_folder(folder->object, request->name, owner_for(folder, request), &made);
    if (!error)
        entry_for_file(made, entry);
    return error;
}

static int create_file(const struct place *folder, const struct name_request *request,
                       struct entry *entry, struct handle **handle)
{
    AUTO_UNREF struct file *file = NULL;
    int error = in_place_check_create(attempt_of(folder->object), request->caller, request->flags);
    if (error ||
        (error = attempt_create_file(folder->object, request->name, owner_for(folder, request),
                                     access_for(request->flags), &file)))
        return error;
    entry_for_file(file, entry);
    return handle_adopt_file(folder->space, file, request->flags, handle);
}

static int unlink_file(const struct place *folder, const char *name)
{
    return attempt_remove_file(folder->object, name);
}

const struct folder_operations attempt_folder = {
    .lookup = lookup_file,
    .list = list_files,
    .mkdir = make_partition_folder,
    .create = create_file,
    .unlink = unlink_file,
    .advice = "an attempt holds only plain files and partition folders; write those"};
