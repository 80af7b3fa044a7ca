/* A bounded hash table of the keys that a map task has seen, so that --unique and --count shuffle a
 * key once and not for each record. Whoever finds it full empties it. It then keeps to a size that
 * stays in the processor's cache for a while, unless enough keys have repeated to pay for more. */
#pragma once

/* Most keys are a few bytes, which take less time to hash than to pass to a shared library. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/job/entries/entry.h"

enum { SHORT_KEY_MAX = 16 };

typedef uint64_t short_key __attribute__((vector_size(SHORT_KEY_MAX)));

/* Returns the first bytes of a key, with zeros in place of what lies past its end. */
static inline short_key short_key_of(const char *key, size_t size)
{
    static const uint64_t masks[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
    short_key bytes, mask;
    memcpy(&bytes, key, sizeof bytes);
    memcpy(&mask, (const char *)masks + SHORT_KEY_MAX - MIN(size, sizeof mask), sizeof mask);
    return bytes & mask;
}

/* Short keys are hashed at one size, which leaves no branch on their own size to mispredict. */
static inline uint64_t key_hash(const char *key, size_t size)
{
    if (size > SHORT_KEY_MAX)
        return XXH3_64bits(key, size);
    short_key padded = short_key_of(key, size);
    return XXH3_64bits(&padded, sizeof padded);
}

/* `bytes` holds the label and then the key, or only the key if that is its own label. The count and
 * the label together are the record of a --count entry. */
struct tally {
    uint32_t key_offset, key_size;
    uint64_t count;
    char bytes[];
};

struct combiner_slot {
    uint32_t hash;
    uint32_t tally; /* This is its offset in the tallies, and 0 in a free slot. */
};

struct combiner {
    char *memory; /* The tallies lie at its bottom, and the slots at its top. */
    size_t memory_size, limit;
    size_t tallies_end;
    struct combiner_slot *slots;
    uint32_t slot_mask, count;
    uint64_t repeats;     /* So many keys were found since it was last emptied. */
    uint64_t small_turns; /* It is emptied so many more times before it may grow again. */
};

/* `memory` must be below 4 GiB. */
void combiner_init(struct combiner *combiner, char *memory, size_t size);
/* Adds a key that is not there, with a count of 1, or returns false if there is no room. `label`
 * may be NULL. */
bool combiner_add(struct combiner *combiner, uint64_t hash, const char *key, size_t key_size,
                  const char *label, size_t label_size);
/* Gives the tallies in the order of their adding: the first for NULL, and NULL after the last. */
struct tally *combiner_next(const struct combiner *combiner, const struct tally *tally);
void combiner_empty(struct combiner *combiner);

static inline void combiner_prefetch_slot(const struct combiner *combiner, uint64_t hash)
{
    __builtin_prefetch(&combiner->slots[hash & combiner->slot_mask]);
}

static inline void combiner_prefetch_tally(const struct combiner *combiner, uint64_t hash)
{
    __builtin_prefetch(combiner->memory + combiner->slots[hash & combiner->slot_mask].tally);
}

static inline bool tally_has_key(const struct tally *tally, const char *key, size_t size)
{
    const char *own = tally->bytes + tally->key_offset;
    if (tally->key_size != size)
        return false;
    if (size > SHORT_KEY_MAX)
        return !memcmp(own, key, size);
    short_key difference = short_key_of(own, size) ^ short_key_of(key, size);
    return !(difference[0] | difference[1]);
}

/* Counts the key once more if it is there, and returns whether it is. */
static inline bool combiner_count(struct combiner *combiner, uint64_t hash, const char *key,
                                  size_t size)
{
    for (uint32_t place = hash;; place++) {
        struct combiner_slot slot = combiner->slots[place & combiner->slot_mask];
        if (!slot.tally)
            return false;
        struct tally *tally = (void *)(combiner->memory + slot.tally);
        if (slot.hash == (uint32_t)hash && tally_has_key(tally, key, size)) {
            tally->count++;
            combiner->repeats++;
            return true;
        }
    }
}
