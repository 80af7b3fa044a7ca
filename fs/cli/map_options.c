#include "fs/cli/map_options.h"

#include <getopt.h>
#include <string.h>

#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/report.h"
#include "fs/client/input.h"

static const char help[] =
    "usage: shufflefs map SHUFFLE_DIR MAP [OPTION...] -- CMD...\n"
    "       shufflefs map SHUFFLE_DIR MAP --key K [OPTION...] (FILE... | -- CMD...)\n"
    "\n"
    "Runs one map in a private attempt. Commits it if all goes well, and aborts it if not.\n"
    "\n"
    "Without --key, CMD writes a file for each partition into $SHUFFLEFS_ATTEMPT. With it, each\n"
    "record of the FILEs (- is standard input) or of CMD's output goes to partition\n"
    "XXH3-64(key) mod the shuffle's `partitions`.\n"
    "\n"
    "  --resume          succeed at once if the same options, CMD and input files (by name, size\n"
    "                    and modification time) made MAP, and it has all its blocks\n"
    "  --trust-pipe      read a FILE that is a pipe, though its writer may have failed\n"
    "  --allow-empty     commit even if CMD or the input gave nothing\n"
    "  --key K           a field's number from 1, or its name in the header or JSON object\n"
    "  --format FORMAT   tsv, csv or jsonl; by default the FILEs' extension, or else tsv\n"
    "  --delimiter CHAR  between fields: one byte, or `tab`\n"
    "  --header          the first record is a header, and becomes the map's .header\n"
    "  --no-header       it is not; CSV with a numbered key needs one of these two\n"
    "  --skip LINES      pass over this many lines, such as a title, at the top of each input\n"
    "  --lenient         allow uneven records, and input that looks like another format\n"
    "  --help            show this text\n"
    "\n"
    "Exit status: 0 if the map ends up committed, by this attempt or a racing one like it; 3 if\n"
    "it is committed and may not be skipped; CMD's own if CMD fails; 2 for wrong usage; else 1.\n";

/* What only makes sense with --key, before it is checked against the rest. */
struct given {
    const char *record_option; /* the name of any one of them */
    bool header, no_header;
};

static int take_delimiter(const char *text, char *delimiter)
{
    if (!strcasecmp(text, "tab") || !strcmp(text, "\\t"))
        text = "\t";
    if (strlen(text) != 1 || strchr("\"\r\n", *text))
        return refuse(EINVAL,
                      "--delimiter takes `tab`, or one byte that is no quote or line ending");
    *delimiter = *text;
    return 0;
}

static int take_key(const char *text, struct record_options *records)
{
    uint64_t number = 0;
    bool numeric = !text[strspn(text, "0123456789")];
    if (numeric && (!text_to_number(text, RECORD_SIZE_MAX, &number) || !number))
        return refuse(EINVAL, "--key takes a field's number, from 1, or its name; not '%s'", text);
    records->key = text;
    records->key_number = number;
    return 0;
}

static int take_record_option(int option, struct record_options *records, struct given *given)
{
    given->header |= option == 'H';
    given->no_header |= option == 'N';
    records->lenient |= option == 'l';
    if (option == 'k')
        return take_key(optarg, records);
    if (option == 'd')
        return take_delimiter(optarg, &records->delimiter);
    if (option == 'f' && !(records->format = format_from_name(optarg)))
        return refuse(EINVAL, "--format takes tsv, csv or jsonl; not '%s'", optarg);
    if (option == 's' && !text_to_number(optarg, INT64_MAX, &records->skipped_lines))
        return refuse(EINVAL, "--skip takes a number of lines; not '%s'", optarg);
    return 0;
}

static int infer_format(struct map_options *options)
{
    enum record_format *format = &options->records.format;
    const char *first = NULL;
    for (int i = 0; i < options->file_count; i++) {
        enum record_format own = format_from_path(options->files[i]);
        if (own && first && own != *format)
            return refuse(EINVAL,
                          "%s and %s have the extensions of different formats; give --format",
                          first, options->files[i]);
        if (own && !first) {
            first = options->files[i];
            *format = own;
        }
    }
    char delimiter = options->records.delimiter;
    if (!first)
        *format = delimiter && delimiter != '\t' ? FORMAT_CSV : FORMAT_TSV;
    return 0;
}

static int settle_records(struct map_options *options, const struct given *given)
{
    struct record_options *records = &options->records;
    if (!options->command == !options->file_count)
        return refuse(EINVAL, "--key takes either FILE... (- is standard input) or -- CMD...");
    if (!records->format && infer_format(options) < 0)
        return -EINVAL;
    if (records->format == FORMAT_JSONL)
        return given->header || records->delimiter
                   ? refuse(EINVAL, "JSON Lines has no --header and no --delimiter")
                   : 0;
    if (given->no_header && (given->header || !records->key_number))
        return refuse(EINVAL, "--no-header goes with neither --header nor a key given by name");
    if (records->format == FORMAT_CSV && records->key_number && !given->header && !given->no_header)
        return refuse(EINVAL, "CSV with a numbered key needs --header or --no-header, to say "
                              "whether the first line is a record");
    records->header = given->header || !records->key_number;
    if (!records->delimiter)
        records->delimiter = records->format == FORMAT_CSV ? ',' : '\t';
    return 0;
}

static int settle(struct map_options *options, const struct given *given, char **operands,
                  int count)
{
    if (count < 2)
        return refuse(EINVAL, "map needs SHUFFLE_DIR and MAP");
    options->shuffle = operands[0];
    if (!text_to_number(operands[1], INT64_MAX, &options->map))
        return refuse(EINVAL, "MAP is a decimal number below 2^63; not '%s'", operands[1]);
    options->files = operands + 2;
    options->file_count = count - 2;
    if (options->records.key)
        return settle_records(options, given);
    if (given->record_option)
        return refuse(EINVAL, "--%s needs --key", given->record_option);
    if (!options->command || options->file_count)
        return refuse(EINVAL, "map needs -- CMD... after MAP, or --key to read files");
    return 0;
}

bool map_options_parse(int argc, char **argv, struct map_options *options, int *status)
{
    static const struct option known[] = {
        {"resume", no_argument, NULL, 'r'},       {"allow-empty", no_argument, NULL, 'e'},
        {"trust-pipe", no_argument, NULL, 'p'},   {"key", required_argument, NULL, 'k'},
        {"format", required_argument, NULL, 'f'}, {"delimiter", required_argument, NULL, 'd'},
        {"header", no_argument, NULL, 'H'},       {"no-header", no_argument, NULL, 'N'},
        {"skip", required_argument, NULL, 's'},   {"lenient", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    *options = (struct map_options){0};
    int own = 1;
    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;
    if (own + 1 < argc)
        options->command = argv + own + 1;
    struct given given = {0};
    int result = 0, index = 0;
    for (int option; !result && (option = getopt_long(own, argv, ":h", known, &index)) != -1;) {
        if (option == 'h' || option == '?' || option == ':') {
            *status = report_help_or_bad_option(option, argv, help);
            return false;
        }
        if (option == 'r') {
            options->resume = true;
        } else if (option == 'e') {
            options->allow_empty = true;
        } else if (option == 'p') {
            options->trust_pipe = true;
        } else {
            origin_add_option(&options->origin, known[index].name);
            origin_add_option(&options->origin, known[index].has_arg ? optarg : "");
            given.record_option = known[index].name;
            result = take_record_option(option, &options->records, &given);
        }
    }
    if (!result)
        result = settle(options, &given, argv + optind, own - optind);
    for (int i = 0; i < options->file_count && !result && !options->trust_pipe; i++)
        result = input_refuse_pipe(options->files[i], "-- CMD");
    if (result < 0)
        *status = report(EXIT_USAGE, "%s; see shufflefs map --help", error_text());
    return !result;
}
