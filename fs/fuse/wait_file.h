/* Reads of .wait, which block until there is something to say. */
#pragma once

#include "fs/fuse/open_file.h"

/* Replies now or later, and returns 0; or returns an error for the caller to reply with. */
int wait_file_read(struct open_file *opened, fuse_req_t request, size_t size,
                   const struct fuse_file_info *file);
