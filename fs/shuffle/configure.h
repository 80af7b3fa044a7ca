/* Reading and changing the settings and owners of folders, attempts and maps. */
#pragma once

#include "fs/shuffle/folder.h"
#include "fs/shuffle/lines.h"

/* Appends what its .config shows. */
int configure_show(struct object *object, struct buffer *into);
/* Sets all the keys of the table `changes`, or none. */
int configure_set(struct object *object, json_t *changes);
/* What configure_set would give, with nothing changed. */
int configure_check(struct object *object, json_t *changes);
/* 0 if the line that `open` has not ended could still become one that configure_set accepts; else
 * what it would give if it ended here. Changes nothing. */
int configure_check_partial(struct object *object, const struct lines *open);
int configure_owner(struct object *object, struct owner owner);

/* One of the catalog's locks is held for these. */
int configure_settings(const struct folder *folder, struct settings *settings);
/* The text that a shuffle keeps once its settings are fixed. */
int configure_freeze(const struct folder *shuffle, struct buffer *into);

/* Makes the changes so far as durable as the folder's commits are. No lock is held. */
int configure_sync(struct folder *folder);
