/* The bytes are the struct, the dialect's header and names, and then each sampled key's struct and
 * bytes. */
#include "fs/job/tasks/notes.h"

#include <inttypes.h>

#include "fs/base/io.h"
#include "fs/job/entries/stream.h"

int notes_write(const struct map_notes *notes, const struct sample *sample, struct buffer *bytes)
{
    /* A map that is run again must give the same bytes, so no pointer or padding may show. */
    const struct dialect *dialect = &notes->dialect;
    struct map_notes plain;
    memset(&plain, 0, sizeof plain);
    plain.start = notes->start;
    plain.end = notes->end;
    plain.totals = notes->totals;
    plain.dialect.known = dialect->known;
    plain.dialect.first_line = dialect->first_line;
    plain.dialect.format = dialect->format;
    plain.dialect.delimiter = dialect->delimiter;
    plain.dialect.padded = dialect->padded;
    plain.dialect.quoted = dialect->quoted;
    plain.dialect.field_count = dialect->field_count;
    plain.dialect.key_column_count = dialect->key_column_count;
    memcpy(plain.dialect.key_columns, dialect->key_columns, sizeof dialect->key_columns);
    plain.dialect.header.size = dialect->header.size;
    plain.dialect.names.size = dialect->names.size;
    buffer_append(bytes, &plain, sizeof plain);
    buffer_append(bytes, dialect->header.data, dialect->header.size);
    buffer_append(bytes, dialect->names.data, dialect->names.size);
    VECTOR_FOREACH(key, &sample->keys) {
        buffer_append(bytes, key, sizeof *key);
        buffer_append(bytes, sample->bytes.data + key->offset, key->size);
    }
    return buffer_status(bytes);
}

static const char *take_text(const char *at, struct buffer *text)
{
    size_t size = text->size;
    *text = (struct buffer){0};
    if (size)
        buffer_append(text, at, size);
    return at + size;
}

int notes_read(const struct job *job, size_t map, struct map_notes *notes, struct sample *sample)
{
    const struct target *shuffle = job_map_shuffle(job);
    struct path name = path_of("%zu/%" PRIu32 ".bin", map, job_notes_partition(job));
    AUTO_BUFFER bytes = {0};
    *notes = (struct map_notes){0};
    if (read_file(shuffle->folder, name.text, &bytes) < 0)
        return as_store_failure(target_error(shuffle, name.text, "read a map task's notes"));
    if (bytes.size < sizeof *notes)
        return refuse(EUCLEAN, "a map task's notes are cut short");
    memcpy(notes, bytes.data, sizeof *notes);
    notes->dialect.options = job->options->records;
    const char *at = take_text(bytes.data + sizeof *notes, &notes->dialect.header);
    at = take_text(at, &notes->dialect.names);
    int result = notes->dialect.header.failed || notes->dialect.names.failed ? out_of_memory() : 0;
    while (!result && sample && at < bytes.data + bytes.size) {
        struct sampled_key key;
        memcpy(&key, at, sizeof key);
        result = sample_offer(sample, at + sizeof key, key.size, key.weight);
        at += sizeof key + key.size;
    }
    return result;
}
