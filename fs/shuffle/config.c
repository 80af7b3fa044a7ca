#include "fs/shuffle/config.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/datafile/codec.h"
#include "fs/shuffle/limits.h"
#include "fs/shuffle/lines.h"

#define TIME_MAX 4e18 /* nanoseconds: over a century, and safe to add to the present */
#define BYTES_MAX 9e18

struct unit {
    const char *name;
    double scale;
};

static bool parse_quantity(const char *text, const struct unit *units, double max, int64_t *value)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);
    if (!digits || end != text + digits)
        return false;
    end += strspn(end, " ");
    for (; units->name; units++) {
        if (!strcasecmp(end, units->name) && number * units->scale <= max) {
            *value = (int64_t)(number * units->scale);
            return true;
        }
    }
    return false;
}

bool config_parse_size(const char *text, int64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},  {"KiB", 0x1p10},
        {"M", 0x1p20},   {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},   {"GB", 0x1p30},
        {"GiB", 0x1p30}, {"T", 0x1p40},  {"TB", 0x1p40},  {"TiB", 0x1p40}, {0}};
    return parse_quantity(text, units, BYTES_MAX, bytes);
}

static bool parse_none(const char *text, int64_t *value)
{
    *value = UNSET;
    return !strcasecmp(text, "none");
}

static bool parse_quota(const char *text, int64_t *bytes)
{
    return parse_none(text, bytes) || config_parse_size(text, bytes);
}

static bool parse_time(const char *text, int64_t *nanoseconds)
{
    static const struct unit units[] = {{"", 1e9},     {"ms", 1e6},   {"s", 1e9},     {"m", 60e9},
                                        {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}, {0}};
    return parse_none(text, nanoseconds) ||
           (parse_quantity(text, units, TIME_MAX, nanoseconds) && *nanoseconds > 0);
}

static bool parse_maps(const char *text, int64_t *count)
{
    return text_to_number(text, MAP_MAX, (uint64_t *)count);
}

static bool parse_partitions(const char *text, int64_t *count)
{
    return text_to_number(text, PARTITION_MAX + 1, (uint64_t *)count) && *count > 0;
}

static bool parse_choice(const char *text, const char *const *choices, int64_t *choice)
{
    for (*choice = 0; choices[*choice]; ++*choice)
        if (!strcasecmp(text, choices[*choice]))
            return true;
    return false;
}

static bool parse_durability(const char *text, int64_t *durability)
{
    static const char *const names[] = {
        [DURABILITY_POWER] = "power", [DURABILITY_PROCESS] = "process", NULL};
    return parse_choice(text, names, durability);
}

static bool parse_compression(const char *text, int64_t *compression)
{
    static const char *const names[] = {
        [COMPRESSION_NONE] = "none", [COMPRESSION_LZ4] = "lz4", [COMPRESSION_ZSTD] = "zstd", NULL};
    return parse_choice(text, names, compression);
}

static bool parse_switch(const char *text, int64_t *is_on)
{
    static const char *const names[] = {"off", "on", NULL};
    return parse_choice(text, names, is_on);
}

enum {
    INHERITED = SCOPE_APP | SCOPE_SHUFFLE,
    EVERYWHERE = INHERITED | SCOPE_ATTEMPT | SCOPE_EXECUTOR
};

#define SETTING(name) #name, offsetof(struct settings, name)
static const struct key {
    const char *name;
    size_t offset;
    bool (*parse)(const char *text, int64_t *value); /* NULL if the value is text */
    const char *expected;
    unsigned scopes;
    bool is_word; /* so it is kept in lower case */
} keys[] = {
    {SETTING(maps), parse_maps, "a whole number", INHERITED, false},
    {SETTING(partitions), parse_partitions, "a whole number from 1 to 16777216",
     INHERITED | SCOPE_ATTEMPT, false},
    {SETTING(durability), parse_durability, "power or process", INHERITED, true},
    {SETTING(compression), parse_compression, "none, lz4 or zstd", INHERITED, true},
    {SETTING(direct_io), parse_switch, "on or off", INHERITED, true},
    {SETTING(attempt_ttl), parse_time, "a time such as 90s or 24h, or none", INHERITED, true},
    {SETTING(quota), parse_quota, "a size such as 500M, or none", SCOPE_APP, false},
    {SETTING(ttl), parse_time, "a time such as 90s or 7d, or none", SCOPE_APP, true},
    {"executor", 0, NULL, NULL, SCOPE_ATTEMPT, false},
    {"origin", 0, NULL, NULL, SCOPE_ATTEMPT, false},
    {"key", 0, NULL, NULL, SCOPE_SHUFFLE, false},
    {"format", 0, NULL, NULL, SCOPE_SHUFFLE, false},
};

static const struct key *find_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!strcasecmp(name, keys[i].name))
            return &keys[i];
    return NULL;
}

unsigned config_scopes(const char *name)
{
    const struct key *key = find_key(name);
    if (key)
        return key->scopes;
    return strchr(name, '.') ? EVERYWHERE : 0;
}

bool config_may_be_late(const char *key)
{
    return !strcmp(key, "maps") || !strcmp(key, "key") || !strcmp(key, "format");
}

int config_set_line(void *config, char *line)
{
    char *equals = strchr(line, '=');
    if (!equals)
        return refuse(EINVAL, "'%.80s' has no '='; write key=value, one a line", line);
    *equals = '\0';
    const char *name = lines_trim(line);
    char *value = lines_trim(equals + 1);
    const struct key *key = find_key(name);
    if (!config_scopes(name) || strpbrk(name, " \t"))
        return refuse(
            EINVAL,
            "there is no key '%.80s'; use maps, partitions, durability, compression, "
            "direct_io, attempt_ttl, key, format, quota, ttl, executor, origin, or a word of "
            "your own with a dot in it",
            name);
    if (key) {
        int64_t number;
        name = key->name;
        /* In free text, such as a column's name, a # starts no comment. */
        if (key->parse || !strcmp(name, "executor"))
            value = lines_drop_comment(value);
        if (key->parse && !key->parse(value, &number))
            return refuse(EINVAL, "%s cannot be '%.80s'; give %s", name, value, key->expected);
        if (!strcmp(name, "origin") && strlen(value) > ORIGIN_LENGTH_MAX)
            return refuse(EINVAL, "origin holds at most %d bytes; shorten it", ORIGIN_LENGTH_MAX);
        for (char *at = value; key->is_word && *at; at++)
            *at = tolower((unsigned char)*at);
    }
    return json_object_set_new_nocheck(config, name, json_string_nocheck(value)) ? out_of_memory()
                                                                                 : 0;
}

int config_set_text(json_t *config, const char *text)
{
    AUTO_LINES lines = {.file = "settings", .visit = config_set_line, .context = config};
    int error = text ? lines_feed(&lines, text, strlen(text)) : 0;
    return error ? error : lines_finish(&lines);
}

int config_format(json_t *config, unsigned scopes, struct buffer *into)
{
    const char *name;
    json_t *value;
    json_object_foreach(config, name, value)
        if (config_scopes(name) & scopes)
            buffer_printf(into, "%s=%s\n", name, json_string_value(value));
    return buffer_append(into, "", 0);
}

static int64_t value_of(const json_t *config, const struct key *key)
{
    const char *text = json_string_value(json_object_get(config, key->name));
    int64_t value;
    return text && key->parse(text, &value) ? value : UNSET;
}

struct settings config_settings(const json_t *config)
{
    struct settings settings = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i].parse)
            *(int64_t *)((char *)&settings + keys[i].offset) = value_of(config, &keys[i]);
    return settings;
}

bool config_agree(const json_t *one, const json_t *other, const char *name)
{
    const struct key *key = find_key(name);
    if (key && key->parse)
        return value_of(one, key) == value_of(other, key);
    return json_equal(json_object_get(one, name), json_object_get(other, name));
}
