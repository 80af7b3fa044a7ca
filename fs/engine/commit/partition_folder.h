/* A partition folder, as data libraries write one: P or ANYTHING=P, with files of any name. */
#pragma once

#include "fs/engine/write/file.h"

typedef VECTOR_OF(struct file *) file_vector;

/* Gives the files that make the folder's block, in their natural order, once it has checked that
 * they can be joined. `partition` is set if there are any. */
int partition_folder_read(struct file *folder, file_vector *files, uint64_t *partition);
/* Gives the extension of one of those files. */
const char *partition_folder_extension(const struct file *file);
/* Whether libraries write a file of this name beside their data, with no records in it. */
bool name_is_library_note(const char *name);
