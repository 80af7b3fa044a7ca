/* A place is what a node number stands for: a kind of folder or file, and the object behind it. */
#pragma once

#include "fs/namespace/state.h"

enum place_kind {
    PLACE_TOP,
    PLACE_APP,
    PLACE_EXECUTORS,
    PLACE_EXECUTOR,
    PLACE_BLOCKS,
    PLACE_SHUFFLE,
    PLACE_DESCRIPTORS,
    PLACE_REDUCE,
    PLACE_SIZES,
    PLACE_BY_PARTITION,
    PLACE_PARTITION, /* This is a folder in .by-partition. */
    PLACE_ATTEMPT,
    PLACE_MAP,
    PLACE_INNER_FOLDER, /* This is a partition folder in an attempt. */
    /* The rest are files. */
    PLACE_FILE,
    PLACE_BLOCK,
    PLACE_GENERATED,
    PLACE_VERB,
};

struct place {
    struct namespace *space;
    node_id node;
    enum place_kind kind;
    /* It is referenced, and is the place itself or what the place is in. It is NULL for a verb, and
     * for a generated file that has outlived its object. */
    struct object *object;
    uint32_t partition;
    struct generated *generated; /* It is referenced, or NULL. */
};

#define AUTO_PLACE __attribute__((cleanup(place_drop))) struct place

/* Fails for a folder that is gone, but fills in what it can. A file's node outlives its name, for
 * whoever has it open. */
int place_find(struct namespace *space, node_id node, struct place *place);
void place_drop(struct place *place);
/* Whether the place is an object's own folder, and not a control folder or a file. */
bool place_is_own_folder(const struct place *place);

void entry_fill(struct entry *entry, node_id node, mode_t type, struct owner owner, uint64_t size);
/* Describes an object's own folder. */
void entry_for_object(const struct namespace *space, struct object *object, struct entry *entry);
void entry_for_control_folder(struct object *object, enum place_kind kind, struct entry *entry);
void entry_for_file(struct file *file, struct entry *entry);
void entry_for_block(struct object *output, uint32_t partition,
                     const struct file_attributes *attributes, struct entry *entry);
void entry_for_verb(node_id node, struct entry *entry);
