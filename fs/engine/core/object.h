/* What all objects have in common: an id, a count of references, a name, a parent and an owner.
 * Every kind of object is a struct that starts with this one. */
#pragma once

#include <stdatomic.h>

#include "fs/base/containers.h"
#include "fs/engine/core/change.h"
#include "fs/engine/engine.h"

struct object_type {
    enum object_kind kind;
    void (*destroy)(struct object *object); /* It may be NULL, and takes only plain mutexes. */
};

RB_HEAD(object_children, object);

struct object {
    const struct object_type *type;
    _Atomic uint64_t id;
    _Atomic int references;
    _Atomic bool is_gone; /* Those below a gone object are gone too, but need not say so. */
    bool is_queued;       /* The schedule's lock covers this and `in_queue`. */
    struct store *store;
    struct domain *domain;
    struct object *parent;       /* The object has a reference to it. */
    struct idle_time *idle_time; /* Only applications and drafts have one. */

    /* These are saved state, except in files and for a draft's children, where the draft's lock
     * covers them. Only a file's name ever changes. */
    char *name;
    struct owner owner;
    struct object_children children; /* They are in order of kind and name, and are referenced. */

    RB_ENTRY(object) by_id, by_name;
    STAILQ_ENTRY(object) in_queue;
};

/* Allocates `size` zeroed bytes that start with an object, in its parent's domain but not yet among
 * its children. Gives NULL if there is no memory. */
void *object_new(const struct object_type *type, size_t size, any_object parent, const char *name,
                 struct owner owner);

/* The parent gains a reference to the child, and loses it. */
void object_link(any_object child);
void object_unlink(any_object child);
/* Gives a child a name from malloc that no sibling has. */
void object_rename(any_object child, char *name);

/* These give a child without a reference, or NULL. */
void *object_child(any_object parent, enum object_kind kind, const char *name);
void *object_first_child(any_object parent, enum object_kind kind);
void *object_next_sibling(void *child);

/* The body may unlink the child that it is given. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses. */
#define FOREACH_CHILD(type, child, parent, kind)                                                   \
    for (type *child = object_first_child(parent, kind), *next_##child;                            \
         child && (next_##child = object_next_sibling(child), true); child = next_##child)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Gives the object itself or the one above it that is of this kind, or NULL. */
void *object_ancestor(any_object object, enum object_kind kind);
/* Moves a folder's modification time on, because what it lists has changed. */
void object_touch(any_object folder, int64_t time);

void object_swap_ids(any_object one, any_object other);
void object_renew_id(any_object object);

/* These objects are referenced, and freeing the vector gives the references back. */
typedef VECTOR_OF(struct object *) object_vector;
#define AUTO_OBJECTS __attribute__((cleanup(objects_free))) object_vector

void objects_add(object_vector *objects, any_object object);
/* Takes the memory lock, and adds the children of one kind. */
int objects_add_children(object_vector *objects, any_object parent, enum object_kind kind);
void objects_free(object_vector *objects);
