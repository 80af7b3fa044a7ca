/* What each name under a mount means. This is the whole filesystem, as calls on numbered nodes,
 * with nothing of the kernel's protocol in it. Any thread may make any call.
 *
 * A call that fails and leaves a sentence has refused something: pass that to tree_note_refusal. */
#pragma once

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "fs/shuffle/catalog.h"

typedef uint64_t node_id;

enum {
    ROOT_NODE = 1,
    LARGE_TRANSFER = 32 * 1024, /* a request costs about as much as caching this many bytes */
    WAIT_FILE_SIZE = 499999,    /* what .wait reports; fs/fuse/wait_file.c says why */
};

struct entry {
    node_id node;
    struct stat attributes;
    double name_seconds, attribute_seconds; /* for which each may be cached */
};

/* What is not to change is left at -1. */
struct attribute_change {
    int64_t size, mode, uid, gid, modified;
};

struct tree;
struct handle;

/* `is_shared`: other users can get here, and the kernel checks modes along each path. */
struct tree *tree_new(struct catalog *catalog, bool is_shared);
/* Refuses further commits and other verbs, and waits for those under way to be answered and closed:
 * a program whose close fails would take its commit for failed. */
void tree_finish_verbs(struct tree *tree);
/* Closes the handles that are still open. */
void tree_free(struct tree *tree);

int tree_lookup(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
                struct entry *entry);
/* The same, to go with a listing: a block's name may be cached for a moment. */
int tree_lookup_listed(struct tree *tree, node_id parent, const char *name, struct entry *entry);
void tree_forget(struct tree *tree, node_id node, uint64_t lookups);
int tree_stat(struct tree *tree, node_id node, struct entry *entry);
int tree_change(struct tree *tree, const struct caller *caller, node_id node,
                const struct attribute_change *change, struct entry *entry);
int tree_space(struct tree *tree, struct statvfs *space);

int tree_mkdir(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
               mode_t mode, struct entry *entry);
bool tree_is_verb(const char *name);
/* Creating a verb acts on `parent`, whose cached attributes are then out of date. */
int tree_create(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
                mode_t mode, int flags, struct entry *entry, struct handle **handle);
int tree_unlink(struct tree *tree, node_id parent, const char *name);
int tree_rmdir(struct tree *tree, const struct caller *caller, node_id parent, const char *name);
int tree_rename(struct tree *tree, const struct caller *caller, node_id parent, const char *name,
                node_id new_parent, const char *new_name);

/* Fails the attempt that a node is or is in, for a write that never reached the tree. */
void tree_fail_attempt(struct tree *tree, node_id node, int error);
/* `name` may be NULL. */
void tree_note_refusal(struct tree *tree, const struct caller *caller, node_id node,
                       const char *name, int error);

int tree_open(struct tree *tree, const struct caller *caller, node_id node, int flags,
              struct handle **handle);
int tree_open_folder(struct tree *tree, node_id node, struct handle **handle);

enum handle_style {
    HANDLE_CACHED,
    HANDLE_LARGE, /* direct_io=on asks for it to bypass the page cache */
    HANDLE_VERB,
    HANDLE_DIRECT, /* each write must arrive as it is made, to be refused */
    HANDLE_STREAM, /* .wait: it has no offsets, and a read may give -EAGAIN */
};

enum handle_style handle_style(const struct handle *handle);
/* The size of a file whose node always has the same bytes, and 0 for an attempt's file. */
uint64_t handle_fixed_size(const struct handle *handle);
ssize_t handle_read(struct handle *handle, uint64_t offset, size_t size, char *into);
/* If the file is small and never changes, reads it into `room` and passes it to `take`; but only
 * while no other handle has its node open, so that no read of it can be under way. */
void handle_offer_bytes(struct handle *handle, char room[LARGE_TRANSFER],
                        void (*take)(void *context, node_id node, char *bytes, size_t size),
                        void *context);
int handle_write(struct handle *handle, uint64_t offset, const char *bytes, size_t size);
/* Makes the file at least this long. */
int handle_extend(struct handle *handle, uint64_t size);
/* Tells a close or an fsync whether the writes so far are good. It changes nothing. */
int handle_flush(struct handle *handle);
/* Whether it is a .config whose last line has no newline yet. handle_close applies that line. */
bool handle_has_unended_line(struct handle *handle);
void handle_close(struct handle *handle);

struct listed {
    char name[256];
    bool is_folder;
    bool is_worth_lookup; /* it is cheap, and likely to be asked for */
    bool ends_batch;      /* pause after it, to see whether the names so far are asked for */
};

/* Gives the name at `place`, or returns 0 at the end. The names are taken at the first call, and
 * again at each later one for place 0, so that removals do not shift them. */
int handle_list(struct handle *handle, uint64_t place, struct listed *listed);
