/* Verbs: names that act when they are created, and never exist. */
#pragma once

#include "fs/tree/place.h"

int verb_create(const struct place *folder, enum verb verb, const struct caller *caller,
                struct entry *entry, struct handle **handle);
