/* A .config that is open for writing. Offsets mean nothing to it. */
#pragma once

#include "fs/shuffle/object.h"

struct config_writer;

/* The caller holds `object` until the close. */
int config_writer_open(struct object *object, struct config_writer **writer);
/* Sets the keys of all the lines that these bytes end, or none. */
int config_writer_write(struct config_writer *writer, const char *bytes, size_t size);
int config_writer_flush(struct config_writer *writer);
void config_writer_close(struct config_writer *writer);
