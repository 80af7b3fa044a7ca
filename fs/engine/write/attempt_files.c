/* The names of an attempt's files and partition folders. */
#include <stdio.h>
#include <string.h>

#include "fs/base/names.h"
#include "fs/engine/write/checkpoint.h"

/* This is a name as the draft has it: "NAME", "FOLDER/" or "FOLDER/NAME". */
struct full_name {
    char text[2 * NAME_LENGTH_MAX + sizeof "//"];
};

struct attempt *attempt_of(any_object any)
{
    return as_attempt(as_file(any.object) ? any.object->parent : any.object);
}

static struct full_name full_name_of(struct object *folder, const char *name, bool is_folder)
{
    struct full_name full;
    snprintf(full.text, sizeof full.text, "%s%s%s", as_file(folder) ? folder->name : "", name,
             is_folder ? "/" : "");
    return full;
}

/* Gives the file or partition folder of that name without a reference, or NULL. */
static struct file *child_of(struct object *folder, const char *name)
{
    struct draft *draft = &attempt_of(folder)->draft;
    struct file *file = draft_file(draft, full_name_of(folder, name, false).text);
    return file ? file : draft_file(draft, full_name_of(folder, name, true).text);
}

/* In place, a file that could be found by name would look like a committed block. */
static bool shows_file(struct object *folder, const char *name)
{
    return attempt_of(folder)->tag || (as_attempt(folder) && !strcmp(name, ".state"));
}

static int check_may_change(struct object *folder)
{
    int error = object_check(folder);
    return error ? error : draft_check_open(&attempt_of(folder)->draft);
}

static int check_may_hold_folder(struct object *folder, const char *name)
{
    if (as_file(folder))
        return refuse(EPERM, "partition folders are only one level deep; partition by one column, "
                             "which holds the partition's number");
    if (name_is_control_file(name))
        return refuse(EPERM, "%s is the name of a control file; name the folder P or ANYTHING=P",
                      name);
    /* In place it could never be renamed, so whatever was moved into it would be lost. */
    return attempt_of(folder)->tag ? 0 : folder_parse_name(name, &(uint64_t){0});
}

static int check_is_empty(struct file *file)
{
    return file->is_folder && folder_next_file(file, file) ? -ENOTEMPTY : 0;
}

/* In place, a second create means a second run, unless the first left the file empty and closed. */
static int check_may_create_again(struct draft *draft, struct file *file)
{
    bool is_used = file->size || draft_await_writers(draft, file) || file->size;
    int error = draft_check_open(draft);
    if (error || !is_used)
        return error ? error : object_check(file);
    draft_fail(draft, refuse(ECANCELED,
                             "'%s' was created twice in an attempt written in place; begin a "
                             "rerun with .abort, or use MAP.TAG",
                             file->object.name));
    return -EEXIST;
}

static int add_file(struct draft *draft, const char *name, struct owner owner, struct file **file)
{
    if (draft->file_count >= ATTEMPT_FILES_MAX)
        return refuse(EMLINK, "an attempt holds at most %d files; write .data and .index instead",
                      ATTEMPT_FILES_MAX);
    if (!(*file = file_new(draft, name, owner)))
        return out_of_memory();
    file_link(*file);
    file_mark_changed(*file);
    return 0;
}

int attempt_create_file(any_object any, const char *name, struct owner owner,
                        enum file_access access, struct file **created)
{
    struct object *folder = any.object;
    struct draft *draft = &attempt_of(folder)->draft;
    LOCK(&draft->lock);
    int error = check_may_change(folder);
    if (error)
        return error;
    AUTO_UNREF struct file *file = child_of(folder, name);
    if (file) {
        object_ref(file);
        bool is_visible = file->is_folder || shows_file(folder, name);
        error = is_visible ? -ESTALE : check_may_create_again(draft, file);
    } else if ((error = add_file(draft, full_name_of(folder, name, false).text, owner, &file))) {
        draft_fail(draft, error);
    }
    if (error)
        return error;
    file_add_user(file, access);
    *created = as_file(object_ref(file));
    return 0;
}

int attempt_create_folder(any_object any, const char *name, struct owner owner,
                          struct file **created)
{
    struct object *folder = any.object;
    struct draft *draft = &attempt_of(folder)->draft;
    LOCK(&draft->lock);
    int error = check_may_change(folder);
    if (error || (error = check_may_hold_folder(folder, name)))
        return error;
    if (child_of(folder, name))
        return -EEXIST;
    error = add_file(draft, full_name_of(folder, name, true).text, owner, created);
    return error ? draft_fail(draft, error) : 0;
}

/* Gives the file without a reference. The draft's lock is held. */
static int find_visible(struct object *folder, const char *name, struct file **file)
{
    checkpoints_recall_files(attempt_of(folder));
    int error = object_check(folder);
    if (error)
        return error;
    struct file *child = child_of(folder, name);
    if (!child || !(child->is_folder || shows_file(folder, name)))
        return -ENOENT;
    *file = child;
    return 0;
}

int attempt_find_file(any_object folder, const char *name, struct file **file)
{
    struct attempt *attempt = attempt_of(folder);
    LOCK(&attempt->draft.lock);
    int error = find_visible(folder.object, name, file);
    if (!error)
        object_ref(*file);
    /* After a restart, "no such file" would tell a writer that it has no .state to resume from. */
    if (error == -ENOENT && shows_file(folder.object, name) &&
        attempt->checkpoints.step != FILES_CURRENT)
        return draft_check_open(&attempt->draft) ? -ECANCELED : error;
    return error;
}

static int list_partition_folder(struct file *folder, name_vector *names)
{
    int error = object_check(folder);
    if (error)
        return error;
    FOREACH_FILE_IN(file, folder)
        if (!error)
            error = names_add(names, file->object.name + strlen(folder->object.name));
    return error;
}

int attempt_list_files(any_object folder, name_vector *names)
{
    struct attempt *attempt = attempt_of(folder);
    LOCK(&attempt->draft.lock);
    checkpoints_recall_files(attempt);
    if (!attempt->tag)
        return 0;
    if (as_file(folder.object))
        return list_partition_folder(folder.file, names);
    int error = 0;
    FOREACH_FILE(file, &attempt->draft) {
        const char *name = file->object.name;
        if (!error && !name_is_control_file(name) && (file->is_folder || !strchr(name, '/')))
            error = names_add(names, name);
    }
    return error;
}

int attempt_remove_file(any_object folder, const char *name)
{
    LOCK(&attempt_of(folder)->draft.lock);
    struct file *file;
    int error = find_visible(folder.object, name, &file);
    if (error || (error = check_is_empty(file)))
        return error;
    file_unlink(file);
    return 0;
}

struct renaming {
    struct file *file;
    char *name;
};

typedef VECTOR_OF(struct renaming) renaming_vector;

static void renamings_free(renaming_vector *renamings)
{
    VECTOR_FOREACH(renaming, renamings)
        free(renaming->name);
    vector_free(renamings);
}

/* Works out the new names of a file, or of a folder and its files, so that giving them cannot fail
 * halfway. */
static int plan_renamings(struct file *moved, const char *new_name, renaming_vector *renamings)
{
    size_t old_length = strlen(moved->object.name);
    for (struct file *file = moved; file;
         file = moved->is_folder ? folder_next_file(moved, file) : NULL) {
        char *name;
        if (vector_reserve(renamings, 1) ||
            asprintf(&name, "%s%s", new_name, file->object.name + old_length) < 0)
            return out_of_memory();
        renamings->items[renamings->count++] = (struct renaming){.file = file, .name = name};
    }
    return 0;
}

static int check_may_replace(const struct file *file, struct file *replaced)
{
    if (file->is_folder == replaced->is_folder)
        return check_is_empty(replaced);
    return file->is_folder ? -ENOTDIR : -EISDIR;
}

int attempt_rename_file(any_object folder, const char *name, any_object new_folder,
                        const char *new_name)
{
    struct attempt *attempt = attempt_of(folder);
    ASSERT(attempt == attempt_of(new_folder));
    if (!attempt->tag)
        return refuse(EPERM, "files written in place cannot be renamed; use MAP.TAG");
    LOCK(&attempt->draft.lock);
    struct file *file;
    int error = check_may_change(new_folder.object);
    if (error || (error = find_visible(folder.object, name, &file)) ||
        (file->is_folder && (error = check_may_hold_folder(new_folder.object, new_name))))
        return error;
    struct file *replaced = child_of(new_folder.object, new_name);
    if (replaced == file)
        return 0;
    __attribute__((cleanup(renamings_free))) renaming_vector renamings = {0};
    struct full_name full = full_name_of(new_folder.object, new_name, file->is_folder);
    if ((replaced && (error = check_may_replace(file, replaced))) ||
        (error = plan_renamings(file, full.text, &renamings)))
        return error;
    if (replaced)
        file_unlink(replaced);
    VECTOR_FOREACH(renaming, &renamings) {
        object_rename(renaming->file, renaming->name);
        renaming->name = NULL;
        file_mark_changed(renaming->file);
    }
    return 0;
}
