/* Verbs are names that act when they are created, and never exist. */
#pragma once

#include "fs/namespace/control_names.h"

int verb_create(const struct place *folder, const struct control_name *verb,
                const struct caller *caller, struct entry *entry, struct handle **handle);
