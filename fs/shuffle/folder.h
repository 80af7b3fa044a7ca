/* Folders: the root, applications, shuffles, executors, and each application's .blocks, which is
 * kept like a shuffle whose maps have names and one partition each. */
#pragma once

#include "fs/shuffle/catalog.h"
#include "fs/shuffle/config.h"
#include "fs/shuffle/limits.h"

#define BLOCKS_FOLDER ".blocks"

/* What a folder holds, with all that is below it. */
struct usage {
    int64_t applications, shuffles, executors, maps, attempts;
    int64_t blocks, removed_blocks;
    int64_t bytes, stored_bytes, attempt_bytes;
};

/* A map number that has had an attempt. It lasts as long as its shuffle. */
struct slot {
    uint64_t number;
    const char *name; /* in .blocks, where a slot lasts only as long as its block */
    struct map *map;  /* held; NULL unless committed */
    bool claimed;     /* a commit is on its way to the disk */
    int64_t digest;   /* of the bytes last committed, or 0 */
    int64_t digest_format;
    struct attempt_list attempts;
    RB_ENTRY(slot) by_number;
};

RB_HEAD(slots, slot);
RB_PROTOTYPE(slots, slot, by_number, unused)
RB_HEAD(totals, total);

struct folder {
    struct object object;
    int64_t row;

    /* Saved state: */
    char *config;             /* the keys set here; all that are in force once frozen */
    struct settings settings; /* in force */
    bool frozen, was_complete, is_completion_saved;
    struct object_names children, executors, attempts; /* held */
    struct folder *blocks;                             /* an application's; held */
    struct slots slots;
    int claims;
    _Atomic int doubtful_commits; /* see commit_retract */
    /* All maps must agree on these, while any that is committed or claimed has one. */
    char extension[EXTENSION_LENGTH_MAX + 1];
    int64_t header_digest, extension_users, header_users;
    struct buffer header; /* as it is stored; it counts while a committed map has one */
    bool is_header_saved;
    int64_t headed_maps;

    /* Protected by the catalog's lock: */
    struct usage usage;
    uint64_t removals;     /* grows whenever a block or map is removed */
    struct roster *roster; /* the last one made, for the next view */
    TAILQ_HEAD(, waiter) waiters;
    struct buffer announcements; /* while there are waiters */
    TAILQ_ENTRY(folder) to_clear;

    _Atomic uint32_t map_count; /* usage.maps, for readers that hold no lock */
    _Atomic int64_t wants_attributes_until; /* with its listings: see tree/listing.c */

    /* An application's idle time: */
    _Atomic int open_files;
    _Atomic int64_t used_at, used_until;

    pthread_mutex_t totals_lock; /* protects the rest */
    struct totals totals;
    uint64_t totals_removals, totals_round;
};

static inline struct folder *parent_folder(const void *object)
{
    return (struct folder *)((const struct object *)object)->parent;
}

/* The application that something is, or is in; NULL for the root. */
struct folder *app_of(const void *object);

/* Makes an application, shuffle or executor, and returns it held. */
int folder_make(struct folder *parent, enum object_kind kind, const char *name, struct owner owner,
                struct folder **made);
/* Makes it in memory alone, for a row that exists. */
int folder_restore(struct catalog *catalog, struct folder *parent, const struct folder_row *row,
                   struct folder **made);
/* Returns it held, or NULL. */
struct folder *folder_find(struct folder *parent, enum object_kind kind, const char *name);
/* Removes it at once with all that it holds; with `only_if_empty`, as rmdir does. */
int folder_release(struct folder *folder, const struct caller *caller, bool only_if_empty);
/* The catalog's change lock is held. */
int folder_release_changing(struct folder *folder);

/* One of the catalog's locks is held for these. */
struct folder_row folder_row_of(const struct folder *folder);
struct slot *folder_slot(struct folder *folder, uint64_t number, const char *name);
bool folder_is_complete(const struct folder *folder);
/* Saves a row as a transaction of its own. */
int folder_save(struct folder *folder, const struct folder_row *row);

/* The catalog's lock is held: adds to the usage of the folder and those above it. */
void folder_account(struct folder *folder, struct usage change);
/* The change lock is held. Finds the slot, or adds it. */
int folder_add_slot(struct folder *folder, uint64_t number, const char *name, struct slot **slot);
/* Both locks are held for these. */
void folder_remove_slot(struct folder *folder, struct slot *slot);
/* Moves its modification time on, since its listing has changed. */
void folder_note_change(struct folder *folder, int64_t time);

/* Notes a write or an open under an application or attempt; `opened` is 1, 0 or -1. */
void folder_note_use(struct object *object, int opened);
/* How far ahead an application's last use is saved, so that few uses need saving. */
int64_t folder_lease(const struct settings *settings);
