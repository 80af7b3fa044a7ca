/* A committed map's folder, which holds its blocks. */
#include <stdio.h>

#include "fs/namespace/folders/folders.h"

/* A block has just one name: its partition with no leading zero, and its extension. */
static bool parse_block_name(struct map *map, const char *name, uint32_t *partition)
{
    uint64_t number;
    const char *extension;
    if (!name_is_partition(name, &number, &extension) || number > PARTITION_MAX ||
        (name[0] == '0' && extension != name + 1))
        return false;
    *partition = number;
    return map_accepts_extension(map, extension);
}

static int lookup_map_block(const struct place *folder, const struct name_request *request,
                            struct entry *entry)
{
    uint32_t partition;
    if (!parse_block_name(as_map(folder->object), request->name, &partition))
        return -ENOENT;
    return lookup_block(folder, folder->object, partition, request, entry);
}

static int list_blocks(const struct place *folder, struct listing *listing)
{
    struct map *map = as_map(folder->object);
    snprintf(listing->suffix, sizeof listing->suffix, "%s", map_extension(map));
    listing->is_worth_lookup = true;
    listing->starts_with_sample =
        !name_cache_wants_attributes(&folder->space->name_cache, object_parent(map));
    return map_list_partitions(map, &listing->numbers);
}

static int unlink_block(const struct place *folder, const char *name)
{
    struct map *map = as_map(folder->object);
    uint32_t partition;
    return parse_block_name(map, name, &partition) ? map_remove_block(map, partition) : -ENOENT;
}

const struct folder_operations map_folder = {
    .lookup = lookup_map_block,
    .list = list_blocks,
    .unlink = unlink_block,
    .advice = "committed data never changes; remove the map to run it again"};
