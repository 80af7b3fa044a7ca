/* Changing the settings of an application, shuffle, executor or attempt. */
#pragma once

#include "fs/engine/core/object.h"
#include "fs/engine/settings/config.h"

/* Sets all the keys of `changes`, or none. */
int configure_set(struct object *object, struct config *changes);
/* Does the same, but leaves any sync to the janitor, since nobody is waiting for the outcome. */
int configure_set_without_waiting(struct object *object, struct config *changes);
/* Gives what configure_set would, but changes nothing. */
int configure_check(struct object *object, struct config *changes);

/* These are for use during a change to the object's domain. The first fills an empty config. */
int configure_in_force(struct object *object, struct config *config);
/* Checks one key against the values in force. Sets `is_new` unless setting it would
 * change nothing. */
int configure_check_key(struct object *object, struct config *in_force,
                        const struct config_entry *wanted, bool *is_new);
