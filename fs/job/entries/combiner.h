/* A bounded hash table of the keys that a map task has seen, so that --unique and --count shuffle a
 * key once and not for each record. Whoever finds it full empties it. It then keeps to a size that
 * stays in the processor's cache for a while, unless enough keys have repeated to pay for more.
 *
 * A large table's time goes by the cache lines that it touches. So a short key lies in its slot
 * with its count, and only a long key or a label needs a tally elsewhere. */
#pragma once

/* Most keys are a few bytes, which take less time to hash than to pass to a shared library. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/job/entries/entry.h"

enum { SLOT_KEY_MAX = 11, SLOT_MARK_LONG = 0xff };

/* `mark` is 0 in a free slot, a short key's size plus 1, or SLOT_MARK_LONG. */
union combiner_slot {
    struct {
        char key[SLOT_KEY_MAX];
        unsigned char mark;
        uint32_t count;
    };
    struct {
        uint32_t hash, tally; /* These stand for a long key. The second is an offset. */
    };
    uint64_t halves[2];
};

/* Returns a slot with a short key and no count. It has no branch on the size to mispredict. */
static inline union combiner_slot slot_of_short_key(const char *key, size_t size)
{
    static const uint64_t masks[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
    union combiner_slot slot, mask;
    memcpy(&slot, key, sizeof slot);
    memcpy(&mask, (const char *)masks + sizeof mask - size, sizeof mask);
    slot.halves[0] &= mask.halves[0];
    slot.halves[1] = (slot.halves[1] & mask.halves[1]) | htole64((uint64_t)(size + 1) << 24);
    return slot;
}

static inline uint64_t key_hash(const char *key, size_t size)
{
    if (size > SLOT_KEY_MAX)
        return XXH3_64bits(key, size);
    union combiner_slot slot = slot_of_short_key(key, size);
    return XXH3_64bits(&slot, sizeof slot);
}

struct tally {
    uint32_t key_size, label_size;
    char bytes[]; /* These are the key, and then the label. */
};

struct combiner {
    char *memory; /* The tallies lie at its bottom, and the slots at its top. */
    size_t memory_size, limit;
    size_t tallies_end;
    union combiner_slot *slots;
    uint32_t slot_mask, count;
    bool has_labels;
    uint64_t repeats;     /* So many keys were found since it was last emptied. */
    uint64_t small_turns; /* It is emptied so many more times before it may grow again. */
};

struct counted_key {
    const char *key, *label; /* Without labels, the key is its own. */
    size_t key_size, label_size;
    uint64_t count;
};

/* `memory` must be below 4 GiB. */
void combiner_init(struct combiner *combiner, char *memory, size_t size);
/* Adds a key that is not there, or returns false if there is no room. Until it is emptied, either
 * all keys have a label or none has, and `label` is then NULL. */
bool combiner_add(struct combiner *combiner, uint64_t hash, const struct counted_key *added);
/* Gives the next key, or returns false after the last. *cursor starts at 0. */
bool combiner_next(const struct combiner *combiner, size_t *cursor, struct counted_key *next);
void combiner_empty(struct combiner *combiner);

/* It must be emptied once this is true, or a count could overflow. */
static inline bool combiner_is_worn(const struct combiner *combiner)
{
    return combiner->repeats > INT32_MAX;
}

static inline void combiner_prefetch(const struct combiner *combiner, uint64_t hash)
{
    __builtin_prefetch(&combiner->slots[hash & combiner->slot_mask]);
}

union combiner_slot *combiner_find_long(const struct combiner *combiner, uint64_t hash,
                                        const char *key, size_t size);

/* Returns the key's slot, or NULL. */
static inline union combiner_slot *combiner_find(const struct combiner *combiner, uint64_t hash,
                                                 const char *key, size_t size)
{
    if (size > SLOT_KEY_MAX)
        return combiner_find_long(combiner, hash, key, size);
    const union combiner_slot wanted = slot_of_short_key(key, size);
    for (uint32_t place = hash;; place++) {
        union combiner_slot *slot = &combiner->slots[place & combiner->slot_mask];
        uint64_t rest = (slot->halves[1] ^ wanted.halves[1]) & htole64(UINT32_MAX);
        if (!((slot->halves[0] ^ wanted.halves[0]) | rest))
            return slot;
        if (!slot->mark)
            return NULL;
    }
}

/* Counts the key once more if it is there, and returns whether it is. */
static inline bool combiner_count(struct combiner *combiner, uint64_t hash, const char *key,
                                  size_t size)
{
    union combiner_slot *slot = combiner_find(combiner, hash, key, size);
    if (!slot)
        return false;
    slot->count++;
    combiner->repeats++;
    return true;
}
