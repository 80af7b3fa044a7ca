/* Scans the text that is in memory into a batch of records with their keys. */
#pragma once

#include "fs/records/scan/json_document.h"
#include "fs/records/scan/stretch.h"
#include "fs/records/text_buffer.h"

enum { BATCH_RECORDS_MAX = 256, BATCH_KEYS_SIZE = 16 << 10 };

struct batch {
    struct scanner scanner;
    size_t count;
    uint64_t skipped; /* in all batches so far */
    bool is_json_document;
    enum json_place json_place;
    struct buffer json_line;         /* a document's record, on one line */
    struct buffer long_key, scratch; /* for key_build() */
    const char *opening_quote;       /* the next one in TSV, or NULL if not yet looked for */
    char *key_room;                  /* in `keys` */
    struct record records[BATCH_RECORDS_MAX];
    char keys[BATCH_KEYS_SIZE + STRETCH_KEY_SIZE_MAX + 2 * WINDOW];
};

/* Call batch_close() whether or not this succeeds. */
int batch_open(struct batch *batch, const struct dialect *dialect, bool is_json_document);
/* Replaces the batch with records that start before `stop`, and moves text->at past them. Returns
 * as a scanner does for the record at text->at. */
int batch_fill(struct batch *batch, struct text_buffer *text, const char *stop);
/* Call it when the text's buffer has been refilled. */
void batch_forget_text(struct batch *batch);
/* As record_reader_key_fields(). */
ssize_t batch_key_fields(struct batch *batch, const struct record *record,
                         const struct key_field **fields);
void batch_close(struct batch *batch);
