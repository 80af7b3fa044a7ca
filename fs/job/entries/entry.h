/* An entry is how a record travels through the shuffle: a header, the record's bytes, and its sort
 * key. A record is parsed once, by its map task, and whatever follows sees only entries.
 *
 * A sort key is a run of bytes whose order under memcmp is the job's order. It is usually a part of
 * the record, and the header then only says where. Otherwise it follows the record.
 *
 * The header is little-endian. Its short form is 32 bits: from the lowest, a 0, the record's size
 * (11), the key's offset (11) and the key's size (9). Its long form is four 32-bit numbers: flags,
 * and the same three. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "fs/base/containers.h"

enum {
    ENTRY_SHORT_HEADER = 4,
    ENTRY_LONG_HEADER = 16,
    /* This many bytes can be read after any record or key, so that short ones are copied and
     * compared with no branch on their size. */
    ENTRY_SLACK = 64,
    ENTRY_FLAG_LONG = 1,
    ENTRY_FLAG_KEYLESS = 2,
};

struct entry {
    const char *record, *key;
    uint32_t record_size, key_size;
    bool is_keyless; /* --missing null let the record in, so --unique keeps it */
};

static inline uint32_t entry_load32(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return le32toh(number);
}

/* Where the key lies in the record, or the record's size if the key must follow it. */
static inline uint32_t entry_key_offset(const struct entry *entry)
{
    uintptr_t offset = (uintptr_t)entry->key - (uintptr_t)entry->record;
    bool is_inside = offset < entry->record_size && offset + entry->key_size <= entry->record_size;
    return is_inside ? offset : entry->record_size;
}

/* Returns the header's size. */
static inline size_t entry_write_header(const struct entry *entry, uint32_t key_offset, char *into)
{
    if (entry->record_size < 1 << 11 && entry->key_size < 1 << 9 && !entry->is_keyless) {
        uint32_t header =
            htole32(entry->record_size << 1 | key_offset << 12 | entry->key_size << 23);
        memcpy(into, &header, sizeof header);
        return sizeof header;
    }
    uint32_t header[] = {htole32(ENTRY_FLAG_LONG | (entry->is_keyless ? ENTRY_FLAG_KEYLESS : 0)),
                         htole32(entry->record_size), htole32(key_offset),
                         htole32(entry->key_size)};
    memcpy(into, header, sizeof header);
    return sizeof header;
}

/* Returns the entry's whole size. It reads only the header. */
static inline size_t entry_read(const char *bytes, struct entry *entry)
{
    uint32_t first = entry_load32(bytes), key_offset = first >> 12 & 0x7ff;
    *entry = (struct entry){.record = bytes + ENTRY_SHORT_HEADER,
                            .record_size = first >> 1 & 0x7ff,
                            .key_size = first >> 23};
    if (__builtin_expect(first & ENTRY_FLAG_LONG, 0)) {
        *entry = (struct entry){.record = bytes + ENTRY_LONG_HEADER,
                                .record_size = entry_load32(bytes + 4),
                                .key_size = entry_load32(bytes + 12),
                                .is_keyless = first & ENTRY_FLAG_KEYLESS};
        key_offset = entry_load32(bytes + 8);
    }
    entry->key = entry->record + key_offset;
    return entry->record - bytes + MAX(entry->record_size, (size_t)key_offset + entry->key_size);
}

/* The size of the entry at `bytes` if all of it lies before `limit`, and else 0. */
static inline size_t entry_read_whole(const char *bytes, const char *limit, struct entry *entry)
{
    size_t available = limit - bytes;
    if (available < ENTRY_LONG_HEADER &&
        (available < ENTRY_SHORT_HEADER || *bytes & ENTRY_FLAG_LONG))
        return 0;
    size_t size = entry_read(bytes, entry);
    return size <= available ? size : 0;
}

/* As memcpy, but it may read and write up to ENTRY_SLACK bytes more. */
static inline void entry_copy(char *into, const char *from, size_t size)
{
    if (size > 4 * ENTRY_SLACK) {
        memcpy(into, from, size);
        return;
    }
    size_t done = 0;
    do
        memcpy(into + done, from + done, ENTRY_SLACK);
    while ((done += ENTRY_SLACK) < size);
}

static inline int key_compare(const char *left, size_t left_size, const char *right,
                              size_t right_size)
{
    int order = memcmp(left, right, MIN(left_size, right_size));
    return order ? order : COMPARE(left_size, right_size);
}

static inline size_t key_common_size(const char *left, const char *right, size_t max)
{
    size_t size = 0;
    while (size + 8 <= max && !memcmp(left + size, right + size, 8))
        size += 8;
    while (size < max && left[size] == right[size])
        size++;
    return size;
}

enum { KEY_WORD_BYTES = 7 };

/* A key's word is its first seven bytes, padded with zeros, and then its size up to 8. Keys with
 * different words are in the order of their words. Keys with the same word are equal, unless
 * key_word_is_partial(). */
static inline uint64_t key_word(const char *key, size_t size)
{
    uint64_t bytes;
    memcpy(&bytes, key, sizeof bytes);
    uint64_t dropped = UINT64_MAX >> 8 * MIN(size, (size_t)KEY_WORD_BYTES);
    return (be64toh(bytes) & ~dropped) | MIN(size, (size_t)KEY_WORD_BYTES + 1);
}

/* Words of a descending sort are inverted, so that they still ascend. */
static inline uint64_t sort_word(const char *key, size_t size, bool descending)
{
    return key_word(key, size) ^ -(uint64_t)descending;
}

static inline bool key_word_is_partial(uint64_t word)
{
    return (word & 0xff) > KEY_WORD_BYTES;
}
