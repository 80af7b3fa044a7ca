/* A .config that is open for writing. Offsets mean nothing to it. */
#pragma once

#include "fs/shuffle/object.h"

struct config_writer;

/* The caller holds `object` until the close. */
int config_writer_open(struct object *object, struct config_writer **writer);
/* Sets the keys of all the lines that these bytes end, or none. It also fails if they begin a line
 * that cannot come right. */
int config_writer_write(struct config_writer *writer, const char *bytes, size_t size);
bool config_writer_has_unended_line(struct config_writer *writer);
/* Tells whether the unended line would be accepted as it stands. It may still grow. */
int config_writer_check(struct config_writer *writer);
/* Sets the key of the unended line, if any, and frees the writer, which may be NULL. */
int config_writer_close(struct config_writer *writer);
