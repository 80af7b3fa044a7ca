#include "fs/shuffle/roster.h"

#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"

static int refuse_missing(const struct folder *shuffle, uint64_t map)
{
    if (shuffle->was_complete)
        return refuse(ENODATA, "map %llu was removed; commit it again", (unsigned long long)map);
    return refuse(EAGAIN,
                  "map %llu has not committed, so the shuffle is incomplete; read .wait first",
                  (unsigned long long)map);
}

static struct slot *slot_from(struct folder *shuffle, uint64_t number)
{
    return RB_NFIND(slots, &shuffle->slots, &(struct slot){.number = number});
}

/* The catalog's lock is held for these three. */
static int check_range(struct folder *shuffle, struct map_range range, size_t *count)
{
    struct slot *slot = slot_from(shuffle, range.first);
    for (uint64_t number = range.first; number <= range.last; number++, ++*count) {
        if (!slot || slot->number != number || !slot->map)
            return refuse_missing(shuffle, number);
        slot = RB_NEXT(slots, &shuffle->slots, slot);
    }
    return 0;
}

static int check(struct folder *shuffle, const struct buffer *ranges, size_t *count)
{
    int64_t maps = shuffle->settings.maps;
    int error = object_check(shuffle);
    *count = 0;
    if (error)
        return error;
    if (!ranges->size && maps == UNSET)
        return refuse(EAGAIN, "the shuffle cannot be complete until maps is set; write maps=N to "
                              "its .config");
    if (!ranges->size && folder_is_complete(shuffle))
        *count = maps;
    else if (!ranges->size)
        return check_range(shuffle, (struct map_range){0, maps - 1}, count);
    BUFFER_FOREACH(struct map_range, range, ranges) {
        if (range->last >= (uint64_t)maps)
            return refuse(ERANGE,
                          "map %llu is outside maps=%lld, which counts from 0; name lower ones",
                          (unsigned long long)range->last, (long long)maps);
        if ((error = check_range(shuffle, *range, count)))
            return error;
    }
    return 0;
}

static int fill(struct folder *shuffle, const struct map_range *ranges, size_t range_count,
                size_t count, struct roster **made)
{
    struct roster *roster = *made = malloc(sizeof *roster + count * sizeof(struct member));
    if (!roster)
        return out_of_memory();
    *roster = (struct roster){.references = 1, .maps = shuffle->settings.maps};
    for (size_t i = 0; i < range_count; i++, ranges++) {
        struct slot *slot = slot_from(shuffle, ranges->first);
        for (; roster->count < count && slot->number <= ranges->last;
             slot = RB_NEXT(slots, &shuffle->slots, slot)) {
            roster->members[roster->count++] =
                (struct member){object_hold(slot->map), map_use(slot->map)};
            roster->modified = MAX(roster->modified, slot->map->row.owner.modified);
            roster->has_removals |= slot->map->removed_count != 0;
            roster->stamp =
                XXH3_64bits_withSeed(&slot->map->row.datafile, sizeof(int64_t), roster->stamp);
        }
    }
    return 0;
}

int roster_check(struct folder *shuffle, const struct buffer *ranges)
{
    HOLD(&shuffle->object.catalog->lock);
    return check(shuffle, ranges, &(size_t){0});
}

static bool is_kept(const struct folder *shuffle, const struct buffer *ranges)
{
    const struct buffer *kept = shuffle->roster ? &shuffle->roster->ranges : NULL;
    return kept && shuffle->roster->maps == shuffle->settings.maps && kept->size == ranges->size &&
           !memcmp(buffer_text(kept), buffer_text(ranges), kept->size) && object_alive(shuffle);
}

static int keep(struct folder *shuffle, const struct buffer *ranges)
{
    if (is_kept(shuffle, ranges))
        return 0;
    size_t count;
    int error = check(shuffle, ranges, &count);
    if (error)
        return error;
    struct map_range all = {0, count - 1};
    roster_forget(shuffle);
    error = fill(shuffle, ranges->size ? BUFFER_ITEMS(ranges, struct map_range) : &all,
                 MAX(BUFFER_COUNT(ranges, struct map_range), 1), count, &shuffle->roster)
                ?: buffer_append(&shuffle->roster->ranges, buffer_text(ranges), ranges->size);
    if (error)
        roster_forget(shuffle);
    return error;
}

int roster_take(struct folder *shuffle, const struct buffer *ranges, struct roster **roster)
{
    HOLD(&shuffle->object.catalog->lock);
    int error = keep(shuffle, ranges);
    if (error)
        return error;
    shuffle->roster->references++;
    *roster = shuffle->roster;
    return 0;
}

int roster_take_one(struct folder *shuffle, const struct buffer *ranges, uint64_t map,
                    struct roster **roster)
{
    HOLD(&shuffle->object.catalog->lock);
    /* A set is kept so that it is not checked again for each of its maps. */
    int error = ranges->size ? keep(shuffle, ranges) : check(shuffle, ranges, &(size_t){0});
    if (error)
        return error;
    bool is_member = !ranges->size && map < (uint64_t)shuffle->settings.maps;
    BUFFER_FOREACH(struct map_range, range, ranges)
        is_member |= range->first <= map && map <= range->last;
    return is_member ? fill(shuffle, &(struct map_range){map, map}, 1, 1, roster) : -ENOENT;
}

void roster_drop(struct roster *roster)
{
    if (!roster || --roster->references > 0)
        return;
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->members[i].is_used)
            map_unuse(roster->members[i].map);
        object_drop(roster->members[i].map);
    }
    buffer_free(&roster->ranges);
    free(roster);
}

void roster_forget(struct folder *shuffle)
{
    struct roster *roster = shuffle->roster;
    shuffle->roster = NULL;
    roster_drop(roster);
}
