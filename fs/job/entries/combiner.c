#include "fs/job/entries/combiner.h"

enum {
    FIRST_SLOTS = 4 << 10,
    SPARSE_SLOTS_MAX = 128 << 10,
    SMALL_LIMIT = 512 << 10,
    SMALL_PERIOD = 8, /* It stays small for about this many times its full size. */
};

static size_t tally_size(size_t key_size, size_t label_size)
{
    return roundup(sizeof(struct tally) + key_size + label_size, _Alignof(struct tally));
}

static const struct tally *tally_at(const struct combiner *combiner, size_t offset)
{
    return (const void *)(combiner->memory + offset);
}

static size_t slot_count(const struct combiner *combiner)
{
    return (size_t)combiner->slot_mask + 1;
}

static void clear_slots(struct combiner *combiner, size_t count)
{
    combiner->slots = (union combiner_slot *)(void *)(combiner->memory + combiner->limit) - count;
    combiner->slot_mask = count - 1;
    memset(combiner->slots, 0, count * sizeof *combiner->slots);
}

static void start_empty(struct combiner *combiner)
{
    combiner->limit = combiner->memory_size;
    if (combiner->small_turns)
        combiner->limit = MIN(combiner->limit, (size_t)SMALL_LIMIT);
    combiner->tallies_end = 0;
    combiner->count = combiner->repeats = 0;
    clear_slots(combiner, FIRST_SLOTS);
}

void combiner_init(struct combiner *combiner, char *memory, size_t size)
{
    *combiner = (struct combiner){.memory = memory, .memory_size = size / 64 * 64 - ENTRY_SLACK};
    start_empty(combiner);
}

void combiner_empty(struct combiner *combiner)
{
    if (combiner->small_turns)
        combiner->small_turns--;
    else if (combiner->repeats < combiner->count / 4)
        combiner->small_turns = SMALL_PERIOD * combiner->memory_size / SMALL_LIMIT;
    start_empty(combiner);
}

union combiner_slot *combiner_find_long(const struct combiner *combiner, uint64_t hash,
                                        const char *key, size_t size)
{
    for (uint32_t place = hash;; place++) {
        union combiner_slot *slot = &combiner->slots[place & combiner->slot_mask];
        if (!slot->mark)
            return NULL;
        if (slot->mark != SLOT_MARK_LONG || slot->hash != (uint32_t)hash)
            continue;
        const struct tally *tally = tally_at(combiner, slot->tally);
        if (tally->key_size == size && !memcmp(tally->bytes, key, size))
            return slot;
    }
}

static void place_slot(struct combiner *combiner, uint32_t place, union combiner_slot slot)
{
    while (combiner->slots[place & combiner->slot_mask].mark)
        place++;
    combiner->slots[place & combiner->slot_mask] = slot;
}

/* The old slots step aside to just below where the new ones will lie. */
static void double_slots(struct combiner *combiner)
{
    size_t count = slot_count(combiner);
    const union combiner_slot *old =
        memcpy(combiner->slots - 2 * count, combiner->slots, count * sizeof *old);
    clear_slots(combiner, 2 * count);
    for (const union combiner_slot *slot = old; slot < old + count; slot++) {
        if (slot->mark == SLOT_MARK_LONG)
            place_slot(combiner, slot->hash, *slot);
        else if (slot->mark)
            place_slot(combiner, key_hash(slot->key, slot->mark - 1), *slot);
    }
}

/* A small table is kept sparse, since a second probe costs more there than a second cache line. */
static bool wants_more_slots(const struct combiner *combiner)
{
    size_t count = slot_count(combiner);
    return combiner->count >= (count < SPARSE_SLOTS_MAX ? count / 4 : count / 2);
}

bool combiner_add(struct combiner *combiner, uint64_t hash, const struct counted_key *added)
{
    bool is_long = added->key_size > SLOT_KEY_MAX;
    size_t size = is_long || added->label ? tally_size(added->key_size, added->label_size) : 0;
    size_t needed = combiner->tallies_end + size + ENTRY_SLACK;
    size_t slots_size = slot_count(combiner) * sizeof *combiner->slots;
    if (wants_more_slots(combiner) && needed + 3 * slots_size <= combiner->limit)
        double_slots(combiner);
    else if (combiner->count >= slot_count(combiner) / 4 * 3 ||
             needed + slots_size > combiner->limit)
        return false;
    union combiner_slot slot = {.hash = hash, .tally = combiner->tallies_end};
    if (is_long)
        slot.mark = SLOT_MARK_LONG;
    else
        slot = slot_of_short_key(added->key, added->key_size);
    slot.count = added->count;
    place_slot(combiner, hash, slot);
    combiner->count++;
    combiner->has_labels = added->label;
    if (!size)
        return true;
    struct tally *tally = (void *)(combiner->memory + combiner->tallies_end);
    *tally = (struct tally){.key_size = added->key_size, .label_size = added->label_size};
    entry_copy(tally->bytes, added->key, added->key_size);
    if (added->label)
        memcpy(tally->bytes + added->key_size, added->label, added->label_size);
    combiner->tallies_end += size;
    return true;
}

/* Every key has a tally then, and the cursor is its offset. */
static bool next_with_label(const struct combiner *combiner, size_t *cursor,
                            struct counted_key *next)
{
    if (*cursor == combiner->tallies_end)
        return false;
    const struct tally *tally = tally_at(combiner, *cursor);
    const char *key = tally->bytes;
    size_t size = tally->key_size;
    *next = (struct counted_key){
        .key = key,
        .key_size = size,
        .label = key + size,
        .label_size = tally->label_size,
        .count = combiner_find(combiner, key_hash(key, size), key, size)->count};
    *cursor += tally_size(size, tally->label_size);
    return true;
}

bool combiner_next(const struct combiner *combiner, size_t *cursor, struct counted_key *next)
{
    if (combiner->has_labels)
        return next_with_label(combiner, cursor, next);
    while (*cursor <= combiner->slot_mask && !combiner->slots[*cursor].mark)
        ++*cursor;
    if (*cursor > combiner->slot_mask)
        return false;
    const union combiner_slot *slot = &combiner->slots[(*cursor)++];
    *next =
        (struct counted_key){.key = slot->key, .key_size = slot->mark - 1, .count = slot->count};
    if (slot->mark == SLOT_MARK_LONG) {
        next->key = tally_at(combiner, slot->tally)->bytes;
        next->key_size = tally_at(combiner, slot->tally)->key_size;
    }
    return true;
}
