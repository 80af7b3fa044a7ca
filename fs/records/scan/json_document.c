#include "fs/records/scan/json_document.h"

#include "fs/records/scan/json_tokens.h"
#include "fs/records/scan/scanner.h"

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

int json_document_seek(enum json_place *place, const char **at, const char *end)
{
    for (; *at < end; ++*at) {
        const char byte = **at;
        const bool wants_item = *place == JSON_AFTER_BRACKET || *place == JSON_AFTER_COMMA;
        if (is_space(byte))
            continue;
        if (byte == '[' && *place == JSON_OUTSIDE)
            *place = JSON_AFTER_BRACKET;
        else if (byte == ',' && *place == JSON_AFTER_ITEM)
            *place = JSON_AFTER_COMMA;
        else if (byte == ']' && (*place == JSON_AFTER_BRACKET || *place == JSON_AFTER_ITEM))
            *place = JSON_OUTSIDE;
        else if ((byte == '{' || byte == '[') && *place != JSON_AFTER_ITEM)
            return 0;
        else if (*place == JSON_AFTER_ITEM)
            return refuse(EINVAL, "broken JSON: expected ',' or ']' after a record; mend the file");
        else
            return refuse(EINVAL,
                          "broken JSON: expected a record, which is an object%s; mend the file",
                          wants_item ? " or an array" : ", or an array of records");
    }
    return 0;
}

/* Returns the closing quote of the string that opens at `at`, or a control character before it. The
 * NULs after the text stop it too. */
static const char *find_closing_quote(const char *at)
{
    struct cursor cursor = {.at = at + 1};
    for (skip_to_stop(&cursor); *cursor.at == '\\'; skip_to_stop(&cursor))
        cursor.at += cursor.at[1] ? 2 : 1;
    return cursor.at;
}

/* Leaves out the spaces outside strings, but for one that keeps two words or numbers apart. */
static void append_compact(struct buffer *line, const char *at, const char *end)
{
    while (at < end) {
        const char *start = at;
        while (at < end && !is_space(*at))
            at = *at == '"' ? find_closing_quote(at) + 1 : at + 1;
        buffer_append(line, start, at - start);
        const char before = at[-1];
        while (at < end && is_space(*at))
            at++;
        if (at < end && !strchr("{[,:", before) && !strchr("}],:", *at))
            buffer_append(line, " ", 1);
    }
}

int json_document_take(enum json_place *place, const char *start, const char *end,
                       struct buffer *line, const char **record_end)
{
    const char *at = start;
    size_t depth = 0;
    do {
        if (*at == '"') {
            at = find_closing_quote(at);
            if (at < end && *at != '"')
                return refuse(EINVAL, "broken JSON: a string in this record is never closed, or "
                                      "holds a control character; mend the record");
        }
        if (at >= end)
            return SCAN_UNFINISHED;
        depth += *at == '{' || *at == '[';
        depth -= *at == '}' || *at == ']';
        at++;
    } while (depth);
    buffer_truncate(line, 0);
    if (memchr(start, '\n', at - start))
        append_compact(line, start, at);
    else
        buffer_append(line, start, at - start);
    static const char ending[1 + WINDOW] = "\n";
    if (buffer_append(line, ending, sizeof ending) < 0)
        return -ENOMEM;
    line->size -= WINDOW;
    *record_end = at;
    if (*place != JSON_OUTSIDE)
        *place = JSON_AFTER_ITEM;
    return SCAN_DONE;
}
