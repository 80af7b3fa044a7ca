#include "fs/engine/commit/given_checksums.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/names.h"
#include "fs/engine/settings/lines.h"

struct known_sums {
    uint32_t values[CHECKSUM_COUNT];
    bool is_known[CHECKSUM_COUNT];
};

struct checking {
    struct layout *layout;
    struct known_sums *known; /* They go by a block's first strip, so a repeated line is free. */
};

struct summing {
    enum checksum algorithm;
    uint32_t sum;
};

static int sum_bytes(void *context, const char *bytes, size_t size)
{
    struct summing *summing = context;
    summing->sum = checksum_update(summing->algorithm, summing->sum, bytes, size);
    return 0;
}

static int sum_strip(struct layout *layout, const struct strip *strip, struct summing *summing)
{
    int error = 0;
    struct extent_walk walk =
        extents_walk(&strip_file(layout, strip)->extents, strip->offset, strip->size);
    for (const struct extent *extent; !error && (extent = extent_walk_next(&walk));) {
        if (extent->at == IN_HOLE)
            summing->sum = checksum_add_zeros(summing->algorithm, summing->sum, extent->size);
        else if (extent->has_sums && summing->algorithm == CHECKSUM_CRC32)
            summing->sum = checksum_join_crc32(summing->sum, extent->sums.crc32, extent->size);
        else
            error = extent_scan(extent, &layout->cursor, sum_bytes, summing);
    }
    return error;
}

static int sum_block(struct checking *checking, uint32_t partition, struct summing *summing)
{
    struct layout *layout = checking->layout;
    size_t first = vector_search(&layout->strips, partition, partition);
    summing->sum = checksum_of_nothing(summing->algorithm);
    if (first == layout->strips.count || layout->strips.items[first].partition != partition)
        return 0;
    struct known_sums *known = &checking->known[first];
    if (known->is_known[summing->algorithm]) {
        summing->sum = known->values[summing->algorithm];
        return 0;
    }
    struct strip_span block =
        layout_next_block(layout, (struct strip_span){.end = layout->strips.items + first});
    for (const struct strip *strip = block.first; strip < block.end; strip++) {
        int error = sum_strip(layout, strip, summing);
        if (error)
            return error;
    }
    known->values[summing->algorithm] = summing->sum;
    known->is_known[summing->algorithm] = true;
    return 0;
}

static bool parse_checksum(char *text, struct given_checksum *given)
{
    char *colon = strchr(text, ':');
    if (!colon)
        return false;
    *colon = '\0';
    const char *name = lines_trim(text), *digits = lines_trim(colon + 1);
    while (given->algorithm < CHECKSUM_COUNT &&
           strcasecmp(name, checksum_names[given->algorithm]) != 0)
        given->algorithm++;
    char *end;
    unsigned long long value = strtoull(digits, &end, 16);
    given->value = value;
    return given->algorithm < CHECKSUM_COUNT && isxdigit((unsigned char)*digits) && !*end &&
           value <= UINT32_MAX;
}

static int check_checksum_line(void *context, char *name, char *text)
{
    struct checking *checking = context;
    uint64_t partition;
    struct given_checksum given = {0};
    if (!name_is_partition(name, &partition, &(const char *){NULL}) ||
        !parse_checksum(text, &given))
        return refuse(EINVAL, "it is not PARTITION ALGORITHM:HEX; use crc32c, crc32 or adler32, "
                              "and start any title with #");
    struct summing summing = {.algorithm = given.algorithm};
    int error = layout_check_partition(checking->layout, name, partition);
    if (error || (error = sum_block(checking, partition, &summing)))
        return error;
    given.partition = partition;
    if (summing.sum != given.value)
        return refuse(EBADMSG, "partition %u has %s %08x, not %08x; write it again",
                      given.partition, checksum_names[given.algorithm], summing.sum, given.value);
    return vector_push(&checking->layout->checksums, given);
}

int given_checksums_check(struct layout *layout)
{
    struct file *file = draft_file(layout->draft, ".checksums");
    if (!file)
        return 0;
    AUTO_FREE struct known_sums *known = calloc(layout->strips.count + 1, sizeof *known);
    if (!known)
        return out_of_memory();
    return control_file_each_line(layout, file, check_checksum_line,
                                  &(struct checking){.layout = layout, .known = known});
}

static int sum_again(struct checking *checking)
{
    VECTOR_FOREACH(given, &checking->layout->checksums) {
        struct summing summing = {.algorithm = given->algorithm};
        int error = sum_block(checking, given->partition, &summing);
        if (error)
            return error;
        given->value = summing.sum;
    }
    return 0;
}

int given_checksums_follow_edits(struct layout *layout)
{
    if (!layout->is_edited || !layout->checksums.count)
        return 0;
    struct known_sums *known = calloc(layout->strips.count, sizeof *known);
    if (!known)
        return out_of_memory();
    int error = sum_again(&(struct checking){.layout = layout, .known = known});
    free(known);
    return error;
}
