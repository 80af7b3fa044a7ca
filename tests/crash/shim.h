/* A library preloaded beneath the daemon and SQLite, so that the product needs no test hooks.
 *   SHIM_ROOT   the folder that holds the store; calls on anything outside it pass untouched
 *   SHIM_TRACE  a file to which every change and sync is appended (read by disk.py)
 *   SHIM_FAULT  a file, mapped shared, that says which call to fail (written by shim.py) */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The function that `name` would have been without this library. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static void *_Atomic next;                                                                 \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        (__typeof__(&(name)))next;                                                                 \
    })

enum call { CALL_ALLOCATE = 1, CALL_WRITE, CALL_READ, CALL_SYNC, CALL_OPEN };

/* Counts a call. True, with errno set, if it is the one to fail. */
bool fault_strikes(enum call call);

enum event {
    EVENT_CREATE = 1,
    EVENT_MKDIR,
    EVENT_UNLINK,
    EVENT_WRITE,
    EVENT_TRUNCATE,
    EVENT_ALLOCATE,
    EVENT_SYNC_BEGIN,
    EVENT_SYNC_END,
    EVENT_SYNCFS_END,
    EVENT_SYNC_FAILED,
};

/* A file or folder under SHIM_ROOT. */
struct place {
    char path[512]; /* from SHIM_ROOT; "" for itself */
    uint64_t inode;
};

/* Finds `name` in `directory`, or `directory` itself if `name` is NULL. False if it is outside. */
bool place_find(struct place *place, int directory, const char *name);

/* Held around a change and its record, so that the trace has the order that the kernel saw. */
void trace_lock(void);
void trace_unlock(void);
bool trace_is_on(void);
void trace_add(enum event event, const struct place *place, uint64_t number, const void *bytes,
               size_t size);
