#include "fs/records/format.h"

#include <string.h>

#include "fs/base/cleanup.h"

/* A format's first name is its own. */
static const struct {
    const char *name;
    enum record_format format;
} names[] = {
    {"tsv", FORMAT_TSV},     {"tab", FORMAT_TSV},      {"csv", FORMAT_CSV},
    {"jsonl", FORMAT_JSONL}, {"ndjson", FORMAT_JSONL}, {"json", FORMAT_JSONL},
};

enum record_format format_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcasecmp(name, names[i].name))
            return names[i].format;
    return FORMAT_NONE;
}

enum record_format format_from_path(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot ? format_from_name(dot + 1) : FORMAT_NONE;
}

const char *format_name(enum record_format format)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].format == format)
            return names[i].name;
    return "";
}
