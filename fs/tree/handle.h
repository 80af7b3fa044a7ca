/* Handles that come from a create, not an open. */
#pragma once

#include "fs/tree/place.h"

/* The attempt's lock is held. */
int handle_open_file(struct tree *tree, const struct caller *caller, struct file *file, int flags,
                     struct handle **handle);
int handle_open_verb(struct tree *tree, struct handle **handle);
