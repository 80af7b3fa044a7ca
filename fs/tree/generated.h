/* Generated files and folders. The kernel trusts a file's size once it has been told it, so each is
 * worked out when its name is looked up, and new contents get a new node.
 *
 * Their names are never cached, so a file needs keeping only from its lookup to its open, and the
 * oldest are dropped. A folder is kept until the kernel forgets it. */
#pragma once

#include "fs/shuffle/view.h"
#include "fs/tree/tree.h"

#define FIRST_GENERATED_NODE (UINT64_C(6) << 61)

enum generated_kind {
    GENERATED_TEXT,
    GENERATED_STATUS, /* text whose reading does not count as use */
    GENERATED_CONFIG,
    GENERATED_WAIT,
    GENERATED_VIEW,
    GENERATED_REFUSAL, /* opening it gives `error`, with `text` as the sentence */
    GENERATED_FOLDER,  /* .by-partition/P */
};

struct generated {
    /* These never change: */
    enum generated_kind kind;
    uint64_t object;  /* the id of what it is in */
    char *path;       /* from there */
    uint64_t stamp;   /* equal for equal contents */
    int64_t modified; /* of a view */
    struct entry entry;
    struct buffer text;
    struct view_request request;
    int error;

    /* Protected by the table's lock: */
    int references;
    uint64_t lookups;
    int64_t looked_up_at;
    bool is_current, is_kept; /* found by its path; held by the table */
    RB_ENTRY(generated) by_node, by_path;
    TAILQ_ENTRY(generated) by_age;
};

struct generated_table {
    pthread_mutex_t lock; /* protects the rest; a leaf */
    RB_HEAD(generated_nodes, generated) nodes;
    RB_HEAD(generated_paths, generated) paths; /* the current ones */
    TAILQ_HEAD(, generated) files;             /* the kept files, oldest first */
    size_t file_count, file_bytes;
    uint64_t last_node;
};

void generated_table_init(struct generated_table *table);
void generated_table_free(struct generated_table *table);

/* Gives `draft` a node, or finds one with the same contents, and fills `entry`. Takes over the
 * draft's path and buffers. */
int generated_publish(struct generated_table *table, struct generated *draft, struct entry *entry);
void generated_free_draft(struct generated *draft);

/* Returns it held, or NULL. */
struct generated *generated_find(struct generated_table *table, node_id node);
void generated_drop(struct generated_table *table, struct generated *generated);
void generated_forget(struct generated_table *table, node_id node, uint64_t lookups);
