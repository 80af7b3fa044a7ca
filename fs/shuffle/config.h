/* Settings: their keys and values, as `key=value` text and as numbers. While they are worked on
 * they are an ordered table of strings, which need not be UTF-8. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "fs/base/buffer.h"

enum { UNSET = -1 };

enum durability { DURABILITY_POWER, DURABILITY_PROCESS };

struct settings {
    int64_t maps, partitions, durability, compression, direct_io, quota;
    int64_t attempt_ttl, ttl; /* in nanoseconds */
};

/* Where a key can be set. */
enum scope { SCOPE_APP = 1, SCOPE_SHUFFLE = 2, SCOPE_ATTEMPT = 4, SCOPE_EXECUTOR = 8 };

#define CONFIG_DEFAULTS "durability=power\ncompression=none\nattempt_ttl=24h\ndirect_io=off\n"

/* 0 for a key that does not exist. */
unsigned config_scopes(const char *key);
/* Whether a shuffle may be given the key, once, after its other settings are fixed. */
bool config_may_be_late(const char *key);
/* Checks one `key=value` line, and sets it in the table `config`. Fits struct lines. */
int config_set_line(void *config, char *line);
/* The same for each line of `text`, which may be NULL. */
int config_set_text(json_t *config, const char *text);
/* Appends the lines whose keys belong to one of `scopes`. */
int config_format(json_t *config, unsigned scopes, struct buffer *into);
struct settings config_settings(const json_t *config);
/* Whether both tables give `key` the same value, however it is spelled. */
bool config_agree(const json_t *one, const json_t *other, const char *key);

/* 4096, 500M, 1.5GiB. */
bool config_parse_size(const char *text, int64_t *bytes);
