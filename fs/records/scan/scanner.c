#include "fs/records/scan/scanner.h"

#include <stdlib.h>

static int scan_line(struct scanner *scanner, const char *start, const char *limit)
{
    const char *newline = memchr(start, '\n', limit - start);
    const char *tab =
        scanner->dialect->options.streaming ? memchr(start, '\t', newline - start) : NULL;
    scanner->key_fields[0].text = start;
    scanner->key_fields[0].size = (tab ? tab : newline) - start;
    scanner->end = newline + 1;
    return SCAN_DONE;
}

int scanner_open(struct scanner *scanner, const struct dialect *dialect)
{
    *scanner = (struct scanner){.dialect = dialect,

                                .last_column = dialect_last_key_column(dialect),
                                .key_field_count = dialect->key_column_count};
    const bool has_stretches =
        dialect->options.key_count && dialect->options.key_form != KEY_NUMERIC;
    switch (dialect->format) {
    case FORMAT_JSONL:
        scanner->scan = scan_jsonl;
        if (has_stretches)
            scanner->scan_stretch = scan_jsonl_stretch;
        return json_scanner_open(scanner);
    case FORMAT_LINES:
        scanner->scan = scan_line;
        scanner->key_field_count = 1;
        return 0;
    case FORMAT_SPACED:
        scanner->scan = scan_by_fields;
        return 0;
    default:
        scanner->scan = dialect->quoted ? scan_csv : scan_tsv;
        if (has_stretches && !dialect->padded)
            scanner->scan_stretch = scan_delimited_stretch;
        scanner->field_starts = malloc((scanner->last_column + 2) * sizeof *scanner->field_starts);
        return scanner->field_starts ? 0 : out_of_memory();
    }
}

void scanner_close(struct scanner *scanner)
{
    json_scanner_close(scanner);
    free((void *)scanner->field_starts);
}
