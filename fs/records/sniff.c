#include "fs/records/sniff.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/records/scanner.h"

#define UNLESS_LENIENT ", or --lenient to take it as it is"

enum { SNIFF_LINES = 200 };

static bool starts_with(const char *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && !memcmp(bytes, prefix, strlen(prefix));
}

/* Without a byte order mark, the high bytes of newlines and other ASCII give it away. */
static bool is_wide_text(const char *bytes, size_t size)
{
    size_t zeros = 0, newlines = 0, wide_newlines = 0;
    for (size_t i = 0; i + 1 < size; i += 2) {
        bool has_zero = !bytes[i] || !bytes[i + 1];
        bool has_newline = bytes[i] == '\n' || bytes[i + 1] == '\n';
        zeros += has_zero;
        newlines += has_newline;
        wide_newlines += has_newline && has_zero;
    }
    return (zeros > 1 && zeros * 8 > size * 3) ||
           (wide_newlines > 2 && wide_newlines * 4 > newlines * 3);
}

int sniff_encoding(const struct record_options *options, const char *bytes, size_t size)
{
    static const char wide[] = "UTF-16 or UTF-32 text";
    static const char convert[] =
        "save it as UTF-8, or read it with -- iconv -f UTF-16 -t UTF-8 FILE";
    static const struct {
        const char *magic, *what, *remedy;
    } signatures[] = {
        {"\xff\xfe", wide, convert},
        {"\xfe\xff", wide, convert},
        {"\x1f\x8b\x08", "compressed with gzip", "read it with -- gzip -dc FILE"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd", "read it with -- zstd -dc FILE"},
        {"\xfd\x37zXZ", "compressed with xz", "read it with -- xz -dc FILE"},
        {"BZh91AY&SY", "compressed with bzip2", "read it with -- bzip2 -dc FILE"},
        {"\x04\x22\x4d\x18", "compressed with lz4", "read it with -- lz4 -dc FILE"},
        {"PK\x03\x04", "a workbook or a zip archive", "save the sheet as CSV, or unpack it"},
        {"\xd0\xcf\x11\xe0", "a workbook", "save the sheet as CSV"},
        {"PAR1\x15", "Parquet", "export it as CSV or JSON Lines"},
    };
    if (options->lenient)
        return 0;
    size = MIN(size, (size_t)SNIFF_SIZE);
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (starts_with(bytes, size, signatures[i].magic))
            return refuse(EINVAL, "the input is %s; %s", signatures[i].what, signatures[i].remedy);
    if (is_wide_text(bytes, size))
        return refuse(EINVAL, "the input looks like %s; %s" UNLESS_LENIENT, wide, convert);
    size_t text_size = without_line_ending(bytes, bytes + size) - bytes;
    if (options->format != FORMAT_CSV && memchr(bytes, '\r', text_size) &&
        !memchr(bytes, '\n', text_size))
        return refuse(EINVAL, "the lines end in a carriage return with no newline; convert them "
                              "with tr '\\r' '\\n'" UNLESS_LENIENT);
    return 0;
}

/* How one character is spread over the sample's lines, outside quotes. */
struct spread {
    size_t lines, in_first_line;
    bool even;            /* as many in every line */
    bool only_in_numbers; /* each stands between two digits */
};

static struct spread spread_of(char wanted, const char *bytes, size_t size)
{
    struct spread spread = {.even = true, .only_in_numbers = true};
    size_t count = 0, line = 0;
    bool quoted = false;
    for (size_t i = 0; i < size && spread.lines < SNIFF_LINES; i++) {
        quoted ^= bytes[i] == '"';
        if (!quoted && bytes[i] == wanted) {
            count++;
            spread.only_in_numbers &= i && i + 1 < size && isdigit((unsigned char)bytes[i - 1]) &&
                                      isdigit((unsigned char)bytes[i + 1]);
        }
        if (quoted || bytes[i] != '\n')
            continue;
        if (without_line_ending(bytes + line, bytes + i) > bytes + line) {
            if (!spread.lines++)
                spread.in_first_line = count;
            spread.even &= count == spread.in_first_line;
        }
        count = 0;
        line = i + 1;
    }
    return spread;
}

static int check_separator(const struct record_options *options, const char *bytes, size_t size)
{
    static const struct {
        char character;
        const char *name, *option;
    } separators[] = {
        {'\t', "tabs", "--format tsv"},
        {';', "semicolons", "--format csv --delimiter ';'"},
        {'|', "bars", "--format csv --delimiter '|'"},
        {',', "commas", "--format csv"},
    };
    struct spread given = spread_of(options->delimiter, bytes, size);
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        char character = separators[i].character;
        struct spread other = spread_of(character, bytes, size);
        if (character == options->delimiter || !other.even || !other.in_first_line)
            continue;
        /* Commas are common inside fields, and half the world writes 1,5 for one and a half. */
        bool evident =
            !given.in_first_line
                ? other.lines > 1 || options->header || other.in_first_line > 1
                : other.lines > 1 && (character == '\t' || !given.even || given.only_in_numbers);
        if (evident)
            return refuse(EINVAL, "the separator is evidently %s; give %s" UNLESS_LENIENT,
                          separators[i].name, separators[i].option);
    }
    return 0;
}

/* A spreadsheet saves tab-separated text with CSV's quotes, where a cell needs them or everywhere.
 * Text has quotes of its own, which may pair up across lines, so the sample must be an even table
 * as CSV, and either be none as TSV or spell its keys as only CSV does. */
static bool has_spreadsheet_quotes(const struct record_options *options, const char *bytes,
                                   size_t size)
{
    struct record_options as_csv = *options;
    as_csv.format = FORMAT_CSV;
    const char *last_newline = memrchr(bytes, '\n', size);
    size_t fields = 0, width = 0, quoted_newlines = 0, quoted_delimiters = 0;
    /* A key given by name has not been found yet, so the first field stands in for it. */
    const size_t key_number = MAX(options->key_number, 1);
    bool keys_all_quoted = true, key_doubles_quotes = false;
    for (const char *at = bytes; last_newline && at <= last_newline;) {
        const char *start = at;
        int result = scan_field(&as_csv, &at, last_newline + 1, NULL);
        if (result == SCAN_UNFINISHED && size == SNIFF_SIZE)
            break;
        if (result < 0 || result == SCAN_UNFINISHED)
            return false;
        if (!fields && result == SCAN_DONE && without_line_ending(start, at) == start)
            continue;
        const char *end = without_line_ending(start, at - 1);
        size_t newlines = count_bytes(start, end, '\n');
        quoted_newlines += newlines;
        quoted_delimiters += count_bytes(start, end, options->delimiter);
        if (++fields == key_number) {
            bool quoted = *start == '"' && !newlines;
            keys_all_quoted &= quoted;
            key_doubles_quotes |= quoted && count_bytes(start, end, '"') > 2;
        }
        if (result == SCAN_DONE) {
            if (width && fields != width)
                return false;
            width = fields;
            fields = 0;
        }
    }
    return width > 1 && width >= key_number &&
           (keys_all_quoted || key_doubles_quotes ||
            quoted_delimiters != quoted_newlines * (width - 1));
}

int sniff_layout(const struct record_options *options, const char *bytes, size_t size)
{
    if (options->lenient)
        return 0;
    size = MIN(size, (size_t)SNIFF_SIZE);
    const char *newline = memchr(bytes, '\n', size);
    size_t length = newline ? (size_t)(without_line_ending(bytes, newline) - bytes) : size;
    if (length > 4 && !strncasecmp(bytes, "sep=", 4) && (length == 5 || bytes[4] == bytes[5]))
        return refuse(EINVAL,
                      "the line is a spreadsheet's note of its separator; give --skip 1 --format "
                      "csv --delimiter '%c'" UNLESS_LENIENT,
                      bytes[4]);
    if (starts_with(bytes, length, "{\"") && bytes[length - 1] == '}' &&
        !memchr(bytes, '\t', length))
        return refuse(EINVAL,
                      "the input looks like JSON Lines; give --format jsonl" UNLESS_LENIENT);
    bool is_delimited = options->delimiter != ',' && memchr(bytes, options->delimiter, length);
    int result = is_delimited ? 0 : check_separator(options, bytes, size);
    if (!result && options->format == FORMAT_TSV && has_spreadsheet_quotes(options, bytes, size))
        return refuse(EINVAL, "the fields are quoted as a spreadsheet does it, and TSV has no "
                              "quotes; give --format csv --delimiter tab" UNLESS_LENIENT);
    return result;
}
