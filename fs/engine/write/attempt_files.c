/* The names of an attempt's files. */
#include <string.h>

#include "fs/base/names.h"
#include "fs/engine/write/checkpoint.h"

/* In place, a file that could be found by name would look like a committed block. */
static bool is_visible(const struct attempt *attempt, const char *name)
{
    return attempt->tag || !strcmp(name, ".state");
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

int attempt_create_file(struct attempt *attempt, const char *name, struct owner owner,
                        enum file_access access, struct file **created)
{
    struct draft *draft = &attempt->draft;
    LOCK(&draft->lock);
    int error = object_check(attempt);
    if (error || (error = draft_check_open(draft)))
        return error;
    AUTO_UNREF struct file *file = draft_file(draft, name);
    if (file) {
        object_ref(file);
        error = is_visible(attempt, name) ? -ESTALE : check_may_create_again(draft, file);
    } else if ((error = add_file(draft, name, owner, &file))) {
        draft_fail(draft, error);
    }
    if (error)
        return error;
    file_add_user(file, access);
    *created = as_file(object_ref(file));
    return 0;
}

/* Gives the file without a reference. The draft's lock is held. */
static int find_visible(struct attempt *attempt, const char *name, struct file **file)
{
    checkpoints_recall_files(attempt);
    int error = object_check(attempt);
    if (error)
        return error;
    *file = is_visible(attempt, name) ? draft_file(&attempt->draft, name) : NULL;
    return *file ? 0 : -ENOENT;
}

int attempt_find_file(struct attempt *attempt, const char *name, struct file **file)
{
    LOCK(&attempt->draft.lock);
    int error = find_visible(attempt, name, file);
    if (!error)
        object_ref(*file);
    /* After a restart, "no such file" would tell a writer that it has no .state to resume from. */
    if (error == -ENOENT && is_visible(attempt, name) && attempt->checkpoints.step != FILES_CURRENT)
        return draft_check_open(&attempt->draft) ? -ECANCELED : error;
    return error;
}

int attempt_list_files(struct attempt *attempt, name_vector *names)
{
    LOCK(&attempt->draft.lock);
    checkpoints_recall_files(attempt);
    int error = 0;
    FOREACH_FILE(file, &attempt->draft)
        if (!error && attempt->tag && !name_is_control_file(file->object.name))
            error = names_add(names, file->object.name);
    return error;
}

int attempt_remove_file(struct attempt *attempt, const char *name)
{
    LOCK(&attempt->draft.lock);
    struct file *file;
    int error = find_visible(attempt, name, &file);
    if (!error)
        file_unlink(file);
    return error;
}

int attempt_rename_file(struct attempt *attempt, const char *name, const char *new_name)
{
    struct draft *draft = &attempt->draft;
    if (!attempt->tag)
        return refuse(EPERM, "files written in place cannot be renamed; use MAP.TAG");
    LOCK(&draft->lock);
    struct file *file;
    int error = object_check(attempt);
    if (error || (error = draft_check_open(draft)) || (error = find_visible(attempt, name, &file)))
        return error;
    struct file *replaced = draft_file(draft, new_name);
    if (replaced == file)
        return 0;
    char *copy = strdup(new_name);
    if (!copy)
        return out_of_memory();
    if (replaced)
        file_unlink(replaced);
    object_rename(file, copy);
    file_mark_changed(file);
    return 0;
}
