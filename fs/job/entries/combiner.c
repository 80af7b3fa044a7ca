#include "fs/job/entries/combiner.h"

enum {
    FIRST_TALLY = 8, /* No tally has the offset 0. */
    FIRST_SLOTS = 4 << 10,
    SMALL_LIMIT = 512 << 10,
    SMALL_PERIOD = 8, /* It stays small for about this many times its full size. */
};

static size_t tally_size(size_t key_offset, size_t key_size)
{
    return roundup(sizeof(struct tally) + key_offset + key_size, sizeof(uint64_t));
}

static size_t slot_count(const struct combiner *combiner)
{
    return (size_t)combiner->slot_mask + 1;
}

static void clear_slots(struct combiner *combiner, size_t count)
{
    combiner->slots = (struct combiner_slot *)(void *)(combiner->memory + combiner->limit) - count;
    combiner->slot_mask = count - 1;
    memset(combiner->slots, 0, count * sizeof *combiner->slots);
}

static void start_empty(struct combiner *combiner)
{
    combiner->limit = combiner->memory_size;
    if (combiner->small_turns)
        combiner->limit = MIN(combiner->limit, (size_t)SMALL_LIMIT);
    combiner->tallies_end = FIRST_TALLY;
    combiner->count = combiner->repeats = 0;
    clear_slots(combiner, FIRST_SLOTS);
}

void combiner_init(struct combiner *combiner, char *memory, size_t size)
{
    *combiner = (struct combiner){.memory = memory, .memory_size = size / 64 * 64};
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

static void place_slot(struct combiner *combiner, struct combiner_slot slot)
{
    uint32_t place = slot.hash;
    while (combiner->slots[place & combiner->slot_mask].tally)
        place++;
    combiner->slots[place & combiner->slot_mask] = slot;
}

/* The old slots step aside to just below where the new ones will lie. */
static void double_slots(struct combiner *combiner)
{
    size_t count = slot_count(combiner);
    struct combiner_slot *old =
        memcpy(combiner->slots - 2 * count, combiner->slots, count * sizeof *old);
    clear_slots(combiner, 2 * count);
    for (size_t i = 0; i < count; i++)
        if (old[i].tally)
            place_slot(combiner, old[i]);
}

bool combiner_add(struct combiner *combiner, uint64_t hash, const char *key, size_t key_size,
                  const char *label, size_t label_size)
{
    size_t size = tally_size(label_size, key_size);
    size_t needed = combiner->tallies_end + size + ENTRY_SLACK;
    size_t slots_size = slot_count(combiner) * sizeof *combiner->slots;
    if (combiner->count >= slot_count(combiner) / 4 && needed + 3 * slots_size <= combiner->limit)
        double_slots(combiner);
    else if (combiner->count >= slot_count(combiner) / 2 || needed + slots_size > combiner->limit)
        return false;
    struct tally *tally = (void *)(combiner->memory + combiner->tallies_end);
    *tally = (struct tally){.key_offset = label_size, .key_size = key_size, .count = 1};
    if (label_size)
        memcpy(tally->bytes, label, label_size);
    entry_copy(tally->bytes + label_size, key, key_size);
    place_slot(combiner, (struct combiner_slot){.hash = hash, .tally = combiner->tallies_end});
    combiner->tallies_end += size;
    combiner->count++;
    return true;
}

struct tally *combiner_next(const struct combiner *combiner, const struct tally *tally)
{
    size_t offset = FIRST_TALLY;
    if (tally)
        offset = (char *)tally - combiner->memory + tally_size(tally->key_offset, tally->key_size);
    return offset < combiner->tallies_end ? (void *)(combiner->memory + offset) : NULL;
}
