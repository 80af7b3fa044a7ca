#include "fs/records/batch.h"

#include "fs/records/scan/tsv_quotes.h"

/* How far past a line of TSV the quote that closes one of its cells is looked for. */
enum { QUOTED_CELL_SIZE_MAX = 1 << 20 };

/* Batches with little text let the caller's writes to memory overlap with the next scan. */
enum { BATCH_TEXT_SIZE = 4096 << 10 };

enum { STRETCH_MISSES = 4 };

int batch_open(struct batch *batch, const struct dialect *dialect, bool is_json_document)
{
    batch->is_json_document = is_json_document;
    return scanner_open(&batch->scanner, dialect);
}

void batch_forget_text(struct batch *batch)
{
    batch->opening_quote = NULL;
}

void batch_close(struct batch *batch)
{
    scanner_close(&batch->scanner);
    buffer_free(&batch->json_line);
    buffer_free(&batch->long_key);
    buffer_free(&batch->scratch);
}

static bool is_full(const struct batch *batch)
{
    return batch->count == BATCH_RECORDS_MAX || batch->key_room >= batch->keys + BATCH_KEYS_SIZE;
}

static int build_key(struct batch *batch, struct record *record)
{
    int result = key_build(&batch->scanner, &batch->long_key, &batch->scratch);
    if (result < 0)
        return result;
    record->key_size = batch->long_key.size;
    if (record->key_size > STRETCH_KEY_SIZE_MAX) {
        /* The next such key would overwrite it, so it fills the batch. */
        record->key = batch->long_key.data;
        batch->key_room = batch->keys + BATCH_KEYS_SIZE;
        return 0;
    }
    record->key = memcpy(batch->key_room, batch->long_key.data, record->key_size);
    batch->key_room += record->key_size;
    return 0;
}

static enum quoting quoting_of(const struct dialect *dialect)
{
    if (dialect->format == FORMAT_JSONL)
        return QUOTING_JSON_ESCAPED;
    return dialect->quoted ? QUOTING_CSV : QUOTING_NONE;
}

/* Adds the record that was just scanned. Its text ends at `text_end`, where its LF is or
 * will be. */
static inline int add_record(struct batch *batch, const char *start, const char *text_end)
{
    struct scanner *scanner = &batch->scanner;
    const struct record_options *options = &scanner->dialect->options;
    if (scanner->key_missing && options->missing == MISSING_IS_SKIPPED) {
        batch->skipped++;
        return 0;
    }
    struct record *record = &batch->records[batch->count++];
    record->bytes = start;
    record->size = text_end + 1 - start;
    record->key_missing = scanner->key_missing;
    if (!scanner->key_field_count) {
        record->key = scanner->key_fields[0].text = start;
        record->key_size = scanner->key_fields[0].size = text_end - start;
        return options->key_form == KEY_NUMERIC ? build_key(batch, record) : 0;
    }
    struct value value = {scanner->key_fields[0].text, scanner->key_fields[0].size, VALUE_TEXT};
    if (scanner->key_field_count > 1 || scanner->key_missing || options->key_form == KEY_NUMERIC ||
        !take_value(&value, quoting_of(scanner->dialect)) ||
        (value.type != VALUE_TEXT && options->key_form == KEY_ORDERED))
        return build_key(batch, record);
    record->key = value.text;
    record->key_size = value.size;
    return 0;
}

static int fill_from_document(struct batch *batch, struct text_buffer *text)
{
    while (!batch->count) {
        const char *at = text->at;
        int result = json_document_seek(&batch->json_place, &at, text->end);
        text_buffer_advance(text, at);
        if (result < 0)
            return result;
        if (at == text->end)
            return batch->json_place == JSON_OUTSIDE ? SCAN_DONE : SCAN_UNFINISHED;
        struct buffer *line = &batch->json_line;
        result = json_document_take(&batch->json_place, text->at, text->end, line, &at);
        if (!result)
            result = scan_jsonl(&batch->scanner, line->data, line->data + line->size);
        if (!result)
            result = add_record(batch, line->data, line->data + line->size - 1);
        if (result)
            return result;
        text_buffer_advance(text, at);
    }
    return SCAN_DONE;
}

/* Plain lines need no scanner: each newline of a window ends one. */
static void fill_from_lines(struct batch *batch, struct text_buffer *text, const char *stop)
{
    const bool ends_at_tab = batch->scanner.dialect->options.streaming;
    struct record *record = batch->records;
    const char *start = text->at;
    struct newlines newlines = newlines_from(start, false);
    for (; start < stop && record < batch->records + BATCH_RECORDS_MAX; record++) {
        size_t size = newlines_next(&newlines, false) - start, key_size = size;
        if (ends_at_tab) {
            uint64_t tabs = lanes_to_bits((lanes)(lanes_at(start) == '\t'));
            const char *tab = tabs ? start + first_bit(tabs) : memchr(start, '\t', size);
            key_size = tab ? MIN((size_t)(tab - start), size) : size;
        }
        *record =
            (struct record){.bytes = start, .key = start, .size = size + 1, .key_size = key_size};
        start += size + 1;
    }
    batch->count = record - batch->records;
    text->line += batch->count;
    text->at = start;
}

/* Moves past what is no record at the start of a line. Returns true if that was the whole line. */
static bool skip_blank_line(const struct dialect *dialect, struct text_buffer *text)
{
    if (dialect->format == FORMAT_LINES)
        return false;
    text->at = skip_byte_order_marks(text->at);
    const char *next = dialect->format == FORMAT_SPACED ? skip_line_of_blanks(text->at)
                                                        : skip_line_ending(text->at);
    if (!next || dialect->keeps_blank_lines)
        return false;
    text->at = next;
    text->line++;
    return true;
}

/* Returns where the next quote that opens a field of TSV is, or the limit. */
static const char *next_opening_quote(struct batch *batch, const struct text_buffer *text)
{
    const struct dialect *dialect = batch->scanner.dialect;
    if (dialect->format != FORMAT_TSV || dialect->quoted || dialect->options.lenient)
        return text->limit;
    if (!batch->opening_quote || batch->opening_quote < text->at)
        batch->opening_quote = tsv_find_opening_quote(text->at, text->limit, dialect->delimiter);
    return batch->opening_quote;
}

static int check_tsv_quotes(const struct dialect *dialect, const struct text_buffer *text)
{
    size_t reach = MIN((size_t)QUOTED_CELL_SIZE_MAX, text->capacity_max);
    bool may_go_on = !text->ended && (size_t)(text->end - text->at) < reach;
    return tsv_check_quotes(dialect, text->at, text->limit, may_go_on);
}

/* Gives a record of a file whose lines end in CR the line ends that its quotes held. */
static int restore_line_ends(struct scanner *scanner, struct text_buffer *text)
{
    const char *end = scanner->end;
    size_t quoted_newlines = scanner->quoted_newlines;
    text_buffer_swap(text, text->at, end - 1);
    if (scanner->scan(scanner, text->at, text->limit) || scanner->end != end)
        return refuse(
            EINVAL,
            "the lines end in a carriage return, but this one has a newline; end them all alike");
    scanner->quoted_newlines = quoted_newlines;
    return SCAN_DONE;
}

/* With one column, the header's word may well be a value too. */
static bool repeats_header(const struct dialect *dialect, const char *start, const char *text_end)
{
    return (size_t)(text_end + 1 - start) == dialect->header.size && dialect->field_count > 1 &&
           !memcmp(start, dialect->header.data, text_end - start);
}

/* Takes any one record, or passes over a blank line. */
static int take_record(struct batch *batch, struct text_buffer *text)
{
    struct scanner *scanner = &batch->scanner;
    const struct dialect *dialect = scanner->dialect;
    if (skip_blank_line(dialect, text))
        return SCAN_DONE;
    const char *start = text->at;
    int result = scanner->scan(scanner, start, text->limit);
    /* A line of blanks is blank too, unless it is a record with those blanks as its key. */
    if ((result == -EINVAL || scanner->key_missing) && skip_line_of_blanks(start)) {
        text_buffer_advance(text, skip_line_of_blanks(start));
        return SCAN_DONE;
    }
    /* Quotes are the better explanation for a record that seems uneven. */
    bool has_quotes = next_opening_quote(batch, text) < (result ? skip_line(start) : scanner->end);
    int quotes = has_quotes ? check_tsv_quotes(dialect, text) : SCAN_DONE;
    if (quotes || result)
        return quotes ? quotes : result;
    if (text->swaps_line_ends && restore_line_ends(scanner, text) < 0)
        return -EINVAL;
    const char *text_end = dialect->format == FORMAT_LINES
                               ? scanner->end - 1
                               : without_line_ending(start, scanner->end);
    if (repeats_header(dialect, start, text_end))
        return refuse(EINVAL, "the header is repeated, as when files are joined; name each as a "
                              "FILE, or give --lenient to take the line as a record");
    if (*text_end != '\n')
        text->bytes[text_end - text->bytes] = '\n';
    result = add_record(batch, start, text_end);
    if (result < 0)
        return result;
    text->at = scanner->end;
    text->line += 1 + scanner->quoted_newlines;
    return SCAN_DONE;
}

/* Returns how many usual records it took. */
static size_t take_stretch(struct batch *batch, struct text_buffer *text, const char *stop)
{
    struct stretch stretch = {.at = text->bytes + (text->at - text->bytes),
                              .stop = stop,
                              .limit = next_opening_quote(batch, text),
                              .record = batch->records + batch->count,
                              .records_end = batch->records + BATCH_RECORDS_MAX,
                              .key_room = batch->key_room,
                              .key_room_end = batch->keys + BATCH_KEYS_SIZE};
    batch->scanner.scan_stretch(&batch->scanner, &stretch);
    size_t count = stretch.record - batch->records - batch->count;
    batch->count += count;
    batch->key_room = stretch.key_room;
    text->at = stretch.at;
    text->line += count + stretch.quoted_newlines;
    return count;
}

static int fill_from_scans(struct batch *batch, struct text_buffer *text, const char *stop)
{
    /* A record that ends a stretch is scanned twice, so the short cut rests where it
     * seldom helps. */
    unsigned misses_left =
        batch->scanner.scan_stretch && !text->swaps_line_ends ? STRETCH_MISSES : 0;
    int result = SCAN_DONE;
    while (!result && text->at < stop && !is_full(batch)) {
        if (misses_left)
            misses_left = take_stretch(batch, text, stop) ? STRETCH_MISSES : misses_left - 1;
        const char *line = text->at;
        if (line < stop && !is_full(batch))
            result = take_record(batch, text);
        /* A byte order mark counts towards its record's start, by which a range claims it. */
        if (result == SCAN_UNFINISHED)
            text->at = line;
    }
    return result;
}

int batch_fill(struct batch *batch, struct text_buffer *text, const char *stop)
{
    const struct dialect *dialect = batch->scanner.dialect;
    batch->count = 0;
    batch->key_room = batch->keys;
    if (batch->is_json_document)
        return fill_from_document(batch, text);
    if (dialect->format == FORMAT_LINES && dialect->options.key_form != KEY_NUMERIC) {
        fill_from_lines(batch, text, stop);
        return SCAN_DONE;
    }
    int result = SCAN_DONE;
    while (!result && !batch->count && text->at < stop)
        result = fill_from_scans(batch, text, text->at + MIN(stop - text->at, BATCH_TEXT_SIZE));
    return result;
}

ssize_t batch_key_fields(struct batch *batch, const struct record *record,
                         const struct key_field **fields)
{
    struct scanner *scanner = &batch->scanner;
    int result = scanner->scan(scanner, record->bytes, record->bytes + record->size);
    if (result < 0)
        return result;
    *fields = scanner->key_fields;
    if (!scanner->key_field_count) {
        scanner->key_fields[0] =
            (struct key_field){.text = record->bytes, .size = record->size - 1};
        return 1;
    }
    for (size_t i = 0; i < scanner->key_field_count; i++) {
        struct key_field *field = &scanner->key_fields[i];
        if (!field->text) {
            field->text = scanner->json ? "null" : "";
            field->size = strlen(field->text);
        }
    }
    return scanner->key_field_count;
}
