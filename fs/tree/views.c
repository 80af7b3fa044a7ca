#include "fs/tree/views.h"

#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/names.h"
#include "fs/shuffle/totals.h"
#include "fs/tree/view_name.h"

/* What is needed of a shuffle, as of one moment. */
struct facts {
    struct folder *shuffle;
    int64_t maps, partitions, removed_blocks;
    bool has_blocks, has_header;
    char extension[EXTENSION_LENGTH_MAX + 1];
};

static struct facts facts_of(const struct place *place)
{
    struct folder *shuffle = (struct folder *)place->object;
    HOLD(&shuffle->object.catalog->lock);
    struct facts facts = {shuffle,
                          shuffle->settings.maps,
                          shuffle->settings.partitions,
                          shuffle->usage.removed_blocks,
                          shuffle->extension_users,
                          shuffle->headed_maps,
                          ""};
    memcpy(facts.extension, shuffle->extension, sizeof facts.extension);
    return facts;
}

bool place_is_view(const struct place *place)
{
    return place->kind == PLACE_REDUCE || place->kind == PLACE_SIZES ||
           place->kind == PLACE_BY_PARTITION ||
           (place->generated && place->generated->kind == GENERATED_FOLDER);
}

/* 0 if a listing of the folder can be whole. For .by-partition/P, appends its maps. */
static int check_listing(const struct place *place, struct buffer *maps)
{
    struct folder *shuffle = (struct folder *)place->object;
    if (place->generated && !place->generated->error)
        return view_list_maps(shuffle, &place->generated->request, maps);
    int error = roster_check(shuffle, &(struct buffer){0});
    if (!error && facts_of(place).removed_blocks)
        return refuse(ENODATA, "blocks were removed; remove their maps, and commit those again");
    return error;
}

static bool is_refusal(int error)
{
    return error && error != -ENOENT && error != -ENOMEM;
}

static int draft_refusal(struct generated *draft, int error, uint64_t *size)
{
    draft->kind = GENERATED_REFUSAL;
    draft->error = error;
    *size = 1;
    return buffer_printf(&draft->text, "%s", error_text());
}

static int lookup_incomplete(const struct place *place, const char *extension,
                             struct generated *draft, uint64_t *size)
{
    AUTO_BUFFER maps = {0};
    bool is_folder = place->kind == PLACE_BY_PARTITION;
    if (!name_is_extension(extension) || (is_folder && *extension))
        return -ENOENT;
    int error = check_listing(place, &maps);
    /* Whoever is inside the INCOMPLETE folder must not find it empty. */
    if (!error && place->generated && place->generated->error)
        error = refuse(EAGAIN, "the shuffle was incomplete when it was listed; list it again");
    if (!is_refusal(error))
        return error ?: -ENOENT;
    if (!is_folder)
        return draft_refusal(draft, error, size);
    draft->kind = GENERATED_FOLDER;
    draft->error = -EAGAIN;
    return 0;
}

static int parse_request(const struct place *place, const char *name, struct view_request *request,
                         char *extension)
{
    if (!place->generated) {
        request->kind = place->kind == PLACE_REDUCE  ? VIEW_JOINED
                        : place->kind == PLACE_SIZES ? VIEW_SIZES
                                                     : VIEW_BLOCK;
        return view_name_parse(name, request, extension);
    }
    const struct view_request *partition = &place->generated->request;
    *request = (struct view_request){VIEW_BLOCK, partition->first, partition->last, {0}, 0};
    if (place->generated->error || !text_take_number(&name, MAP_MAX, &request->map) ||
        !name_is_extension(name))
        return -ENOENT;
    memcpy(extension, name, strlen(name) + 1);
    if (!partition->ranges.size)
        return 0;
    return buffer_append(&request->ranges, partition->ranges.data, partition->ranges.size);
}

int views_lookup(const struct place *place, const char *name, struct generated *draft,
                 uint64_t *size)
{
    if (!strncmp(name, INCOMPLETE, strlen(INCOMPLETE)))
        return lookup_incomplete(place, name + strlen(INCOMPLETE), draft, size);
    if (name[0] == '.')
        return -ENOENT;
    char extension[EXTENSION_LENGTH_MAX + 1];
    struct view_request *request = &draft->request;
    int error = parse_request(place, name, request, extension);
    if (error)
        return error;
    struct facts facts = facts_of(place);
    if (request->last >= (uint64_t)facts.partitions)
        return refuse(ENOENT,
                      "partition %u is outside partitions=%lld, which counts from 0; read a "
                      "lower one",
                      request->last, (long long)facts.partitions);
    if (*extension && facts.has_blocks && strcasecmp(extension, facts.extension) != 0)
        return refuse(ENOENT, "the shuffle's extension is '%s'; use that, or none",
                      facts.extension);
    if (place->kind == PLACE_BY_PARTITION) {
        draft->kind = GENERATED_FOLDER;
        if (request->first != request->last || strcspn(name, "-") < strcspn(name, ".@"))
            return refuse(ENOENT, ".by-partition takes one partition; use .reduce for a range");
        return 0;
    }
    struct view *view;
    if ((error = view_open(facts.shuffle, request, &(struct caller){0}, &view)))
        return is_refusal(error) ? draft_refusal(draft, error, size) : error;
    draft->kind = GENERATED_VIEW;
    draft->stamp = view_stamp(view);
    draft->modified = view_modified(view);
    *size = view_size(view);
    view_close(view);
    return 0;
}

static int digits_of(uint64_t number)
{
    return snprintf(NULL, 0, "%llu", (unsigned long long)number);
}

static int list_partitions(const struct place *place, const struct facts *facts,
                           struct listing *listing)
{
    /* An empty file is not a valid compressed one. And from text with no records, programs guess
     * the wrong types for the columns of all the files. */
    bool empty_is_invalid = !facts->has_header && format_of(facts->extension) == FORMAT_COMPRESSED;
    bool skips_empty =
        place->kind == PLACE_REDUCE && (empty_is_invalid || format_is_text(facts->extension));
    if (facts->partitions != UNSET) {
        listing->width = digits_of(facts->partitions - 1);
        listing->all_below = skips_empty ? 0 : facts->partitions;
        if (!skips_empty)
            return 0;
    }
    AUTO_BUFFER totals = {0};
    int error = totals_list(facts->shuffle, &totals);
    BUFFER_FOREACH(struct block_row, total, &totals) {
        if (total->size || !skips_empty)
            buffer_append(&listing->numbers, &total->partition, sizeof(uint64_t));
        listing->width = MAX(listing->width, digits_of(total->partition));
    }
    /* An empty result still has one file, with the header. */
    if (!listing->numbers.size && !empty_is_invalid) {
        if (facts->partitions != UNSET)
            listing->all_below = 1;
        else if (totals.size)
            buffer_append(&listing->numbers, &BUFFER_ITEMS(&totals, struct block_row)->partition,
                          sizeof(uint64_t));
    }
    return error ?: buffer_status(&listing->numbers);
}

static int list_whole(const struct place *place, struct listing *listing)
{
    int error = check_listing(place, &listing->numbers);
    if (error || (place->generated && place->generated->error))
        return error ?: -EAGAIN;
    struct facts facts = facts_of(place);
    if (place->kind == PLACE_REDUCE || place->generated)
        memcpy(listing->suffix, facts.extension, sizeof facts.extension);
    /* Something may have been removed while the partitions were gathered. */
    if (!place->generated)
        return list_partitions(place, &facts, listing) ?: check_listing(place, NULL);
    listing->width = facts.maps > 0 ? digits_of(facts.maps - 1) : 0;
    BUFFER_FOREACH(uint64_t, map, &listing->numbers)
        listing->width = MAX(listing->width, digits_of(*map));
    return 0;
}

/* Until a block has committed, a pattern with any usual extension must match a refused file. */
static int list_usual_extensions(const char *listed, struct listing *listing)
{
    static const char *const formats[] = {"",     ".bin",   ".txt",    ".csv",
                                          ".tsv", ".jsonl", ".ndjson", ".json"};
    static const char *const compressors[] = {"", ".gz", ".zst", ".bz2", ".xz", ".lz4"};
    static const char *const others[] = {
        ".parquet", ".snappy.parquet", ".arrow", ".feather", ".ipc", ".orc", ".avro",
        ".pkl",     ".pickle",         ".npy",   ".npz",     ".dat", ".log", ".tar",
        ".tfrecord"};
    size_t products = COUNT_OF(formats) * COUNT_OF(compressors);
    int error = 0;
    for (size_t i = 0; i < products + COUNT_OF(others) && !error; i++) {
        char name[sizeof INCOMPLETE + EXTENSION_LENGTH_MAX];
        if (i < products)
            snprintf(name, sizeof name, INCOMPLETE "%s%s", formats[i / COUNT_OF(compressors)],
                     compressors[i % COUNT_OF(compressors)]);
        else
            snprintf(name, sizeof name, INCOMPLETE "%s", others[i - products]);
        if (strcmp(name, listed) != 0)
            error = listing_add_name(listing, name);
    }
    return error;
}

int views_list(const struct place *place, struct listing *listing)
{
    bool holds_folders = place->kind == PLACE_BY_PARTITION;
    int error = list_whole(place, listing);
    if (is_refusal(error)) {
        char name[sizeof INCOMPLETE + EXTENSION_LENGTH_MAX];
        struct facts facts = facts_of(place);
        snprintf(name, sizeof name, INCOMPLETE "%s", holds_folders ? "" : facts.extension);
        listing_free(listing);
        error = listing_add_name(listing, name);
        if (!error && !facts.has_blocks && (place->kind == PLACE_REDUCE || place->generated))
            error = list_usual_extensions(name, listing);
    }
    listing->holds_folders = holds_folders;
    return error;
}
