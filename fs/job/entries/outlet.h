/* A buffer in front of wherever bytes go: a file, standard output or a command. */
#pragma once

#include "fs/job/entries/entry.h"

struct outlet {
    char *bytes; /* There is room for `capacity` of them and ENTRY_SLACK more. */
    size_t size, capacity;
    /* Takes all the bytes, or returns a negative errno with its sentence. */
    int (*drain)(void *context, const char *bytes, size_t size);
    void *context;
};

static inline int outlet_flush(struct outlet *outlet)
{
    size_t size = outlet->size;
    outlet->size = 0;
    return size ? outlet->drain(outlet->context, outlet->bytes, size) : 0;
}

static inline int outlet_add(struct outlet *outlet, const void *bytes, size_t size)
{
    if (size > outlet->capacity - outlet->size) {
        int result = outlet_flush(outlet);
        if (result < 0)
            return result;
        if (size > outlet->capacity)
            return outlet->drain(outlet->context, bytes, size);
    }
    if (size)
        memcpy(outlet->bytes + outlet->size, bytes, size);
    outlet->size += size;
    return 0;
}

/* As outlet_add(), and faster. ENTRY_SLACK bytes must be readable after `size`. */
static inline int outlet_add_padded(struct outlet *outlet, const char *bytes, size_t size)
{
    if (size > outlet->capacity - outlet->size)
        return outlet_add(outlet, bytes, size);
    entry_copy(outlet->bytes + outlet->size, bytes, size);
    outlet->size += size;
    return 0;
}

static inline int outlet_add_entry(struct outlet *outlet, const struct entry *entry)
{
    char header[ENTRY_LONG_HEADER + ENTRY_SLACK];
    uint32_t key_offset = entry_key_offset(entry);
    int result = outlet_add_padded(outlet, header, entry_write_header(entry, key_offset, header));
    if (!result)
        result = outlet_add_padded(outlet, entry->record, entry->record_size);
    if (!result && key_offset == entry->record_size)
        result = outlet_add_padded(outlet, entry->key, entry->key_size);
    return result;
}
