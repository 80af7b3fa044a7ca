/* How --count spells its output. A key's label is the start of its line, up to what parts it from
 * the count. It spells the key as the key's first record does. */
#pragma once

#include "fs/job/entries/outlet.h"
#include "fs/records/reader.h"

/* Whether each sort key is also its own label. */
bool count_label_is_key(const struct dialect *dialect);
/* Replaces `label` with that of a record of the reader's current batch. */
int count_make_label(struct record_reader *reader, const struct record *record,
                     struct buffer *label);
/* Ends a line that a label has begun. */
int count_end_line(const struct dialect *dialect, uint64_t count, struct outlet *outlet);
/* Appends the output's header, if the input has one. */
int count_make_header(const struct dialect *dialect, struct buffer *header);
