/* A shuffle's settings `key` and `format` say how its first map was partitioned. Maps that differ
 * would put equal keys in different partitions, or records of two kinds in one. */
#pragma once

#include "fs/client/target.h"
#include "fs/records/dialect.h"

/* Refuses a dialect that differs from the recorded one. With `other_key`, only its
 * format counts. */
int recorded_key_check(const struct target *shuffle, const struct dialect *dialect, bool other_key);
/* Records the dialect, if it is known, or refuses it. The shuffle must have had an attempt, which
 * makes the first value stand. */
int recorded_key_set(const struct target *shuffle, const struct dialect *dialect, bool other_key);
