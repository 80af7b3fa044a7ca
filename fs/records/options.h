/* What a user says about records and their keys, before any input has been seen. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum record_format {
    FORMAT_NONE,
    FORMAT_TSV,
    FORMAT_CSV,
    FORMAT_JSONL,
    FORMAT_LINES,
    FORMAT_SPACED, /* fields are parted by runs of blanks */
};

/* The less firmly a format was chosen, the more an input's own shape may overrule it. */
enum format_origin { FORMAT_BY_DEFAULT, FORMAT_BY_EXTENSION, FORMAT_GIVEN };
enum header_choice { HEADER_UNSAID, HEADER_PRESENT, HEADER_ABSENT };
enum missing_choice { MISSING_IS_ERROR, MISSING_IS_NULL, MISSING_IS_SKIPPED };

/* How a record's key fields become one string of bytes. */
enum key_form {
    /* The values, joined by NULs. The partition function of `map` hashes this. */
    KEY_JOINED,
    /* Two keys are the same bytes only if each field has the same value and JSON type, and memcmp
     * (with a prefix first) orders them field by field. One text field is just its value. */
    KEY_ORDERED,
    /* As KEY_ORDERED, by each field's exact decimal value. Empty and null fields come first, and
     * any other text is an error. */
    KEY_NUMERIC,
};

enum {
    RECORD_SIZE_DEFAULT = 64 << 20,
    RECORD_SIZE_MAX = 1 << 30,
    KEY_FIELDS_MAX = 32,
    KEY_TEXT_MAX = 1024, /* of one --key */
    KEY_PATH_STEPS_MAX = 32,
    KEY_POSITION_MAX = 1 << 20,  /* a larger number can only be a name */
    KEY_POSITION_USUAL_MAX = 99, /* a larger one may well be a name, such as a year */
    JSON_DEPTH_MAX = 1024,
};

struct record_options {
    enum record_format format;
    enum format_origin format_origin;
    char delimiter; /* 0 leaves it to the format and the input */
    bool padded;    /* spaces after a delimiter belong to it */
    /* Each --key as the user wrote it. With none, the whole record is the key. */
    const char *keys[KEY_FIELDS_MAX];
    size_t key_count;
    /* For FORMAT_LINES: the key ends at the first tab, and the input is not even unpacked. */
    bool streaming;
    enum key_form key_form;
    enum header_choice header;
    enum missing_choice missing;
    bool lenient; /* take the input as it is, however unlikely its shape */
    /* A large compressed input is unpacked in a thread of its own, which then reads the source. */
    bool unpacks_ahead;
    uint64_t skipped_lines;
    size_t record_size_max;   /* with its newline; 0 for RECORD_SIZE_DEFAULT */
    size_t unpack_memory_max; /* 0 for UNPACK_MEMORY_DEFAULT */
};

/* These two give FORMAT_NONE for anything that they do not know. In a path, an extension such as
 * .gz is passed over. */
enum record_format format_from_name(const char *name);
enum record_format format_from_path(const char *path);
/* The extension for files of such records, without its dot. */
const char *format_extension(enum record_format format);

/* A stretch of one --key: all of it, one field of a list, or one step of a path. */
struct key_name {
    const char *text;
    size_t size;
};

/* Moves what comes before the first `separator` from *rest to *part. False once none is left. */
bool key_name_split(struct key_name *rest, char separator, struct key_name *part);
/* The name as a number from 0 to KEY_POSITION_MAX, or -1 if it is none. */
long key_name_number(struct key_name name);

/* Lists the fields of all the keys, as if no column were named like a list. Returns their count,
 * which may be more than KEY_FIELDS_MAX, though no more than that are stored. */
size_t key_names_list(const struct record_options *options, struct key_name names[KEY_FIELDS_MAX]);
/* Whether any field of the key can only be a name. */
bool key_has_name(const struct record_options *options);
/* Whether any is a name, or a number so large that only the input can tell. */
bool key_may_have_name(const struct record_options *options);

static inline struct key_name key_name_of(const char *text)
{
    return (struct key_name){.text = text, .size = strlen(text)};
}

#define CSV_NEEDS_HEADER_CHOICE                                                                    \
    "CSV without a named key needs --header or --no-header, to say whether the first line is a "   \
    "record"
