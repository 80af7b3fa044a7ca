#include "fs/engine/core/object.h"

#include <string.h>

#include "fs/engine/core/store.h"

enum { PATH_DEPTH_MAX = 4 };

static int compare_ids(const struct object *left, const struct object *right)
{
    uint64_t one = left->id, other = right->id;
    return COMPARE(one, other);
}

static int compare_names(const struct object *left, const struct object *right)
{
    if (left->type->kind != right->type->kind)
        return COMPARE(left->type->kind, right->type->kind);
    return strcmp(left->name, right->name);
}

RB_GENERATE_PRIVATE(object_ids, object, by_id, compare_ids)
RB_GENERATE_PRIVATE(object_children, object, by_name, compare_names)

static void register_object(struct registry *registry, struct object *object)
{
    if (object->type->kind == OBJECT_FILE)
        object->id = OBJECT_ID_MAX + ++registry->last_file_id;
    else
        object->id = ++registry->last_id;
    RB_INSERT(object_ids, &registry->objects, object);
}

void *object_new(const struct object_type *type, size_t size, any_object parent, const char *name,
                 struct owner owner)
{
    struct registry *registry = &parent.object->store->registry;
    struct object *object = calloc(1, size);
    char *copy = strdup(name);
    HOLD(&registry->lock);
    /* Half of the ids are left for object_renew_id, which cannot fail. */
    if (!object || !copy || registry->last_id > OBJECT_ID_MAX / 2) {
        free(object);
        free(copy);
        return NULL;
    }
    *object = (struct object){.type = type,
                              .references = 1,
                              .store = parent.object->store,
                              .domain = parent.object->domain,
                              .parent = object_ref(parent),
                              .name = copy,
                              .owner = owner};
    register_object(registry, object);
    return object;
}

struct object *object_ref(any_object object)
{
    object.object->references++;
    return object.object;
}

void object_unref(any_object any)
{
    struct object *parent;
    for (struct object *object = any.object; object && --object->references == 0; object = parent) {
        ASSERT(RB_EMPTY(&object->children));
        {
            HOLD(&object->store->registry.lock);
            RB_REMOVE(object_ids, &object->store->registry.objects, object);
        }
        parent = object->parent;
        if (object->type->destroy)
            object->type->destroy(object);
        free(object->name);
        free(object);
    }
}

void object_unref_at(void *variable)
{
    struct object *object;
    memcpy(&object, variable, sizeof(struct object *));
    object_unref(object);
}

struct object *object_with_id(struct store *store, uint64_t id)
{
    if (!id)
        return object_ref(store);
    HOLD(&store->registry.lock);
    struct object *object =
        RB_FIND(object_ids, &store->registry.objects, &(struct object){.id = id});
    /* An object with no references is about to leave the registry. */
    for (int references = object ? object->references : 0; references > 0;)
        if (atomic_compare_exchange_weak(&object->references, &references, references + 1))
            return object;
    return NULL;
}

void object_swap_ids(any_object one, any_object other)
{
    struct registry *registry = &one.object->store->registry;
    HOLD(&registry->lock);
    RB_REMOVE(object_ids, &registry->objects, one.object);
    RB_REMOVE(object_ids, &registry->objects, other.object);
    other.object->id = atomic_exchange(&one.object->id, other.object->id);
    RB_INSERT(object_ids, &registry->objects, one.object);
    RB_INSERT(object_ids, &registry->objects, other.object);
}

void object_renew_id(any_object object)
{
    struct registry *registry = &object.object->store->registry;
    HOLD(&registry->lock);
    RB_REMOVE(object_ids, &registry->objects, object.object);
    register_object(registry, object.object);
}

struct object *object_of(any_object object)
{
    return object.object;
}

uint64_t object_id(any_object object)
{
    return object.object->id;
}

enum object_kind object_kind(any_object object)
{
    return object.object->type->kind;
}

struct object *object_parent(any_object object)
{
    return object.object->parent;
}

#define DEFINE_CONVERSION(type, kind)                                                              \
    struct type *as_##type(struct object *object)                                                  \
    {                                                                                              \
        return object && object_kind(object) == (kind) ? (struct type *)object : NULL;             \
    }

DEFINE_CONVERSION(app, OBJECT_APP)
DEFINE_CONVERSION(shuffle, OBJECT_SHUFFLE)
DEFINE_CONVERSION(named_blocks, OBJECT_NAMED_BLOCKS)
DEFINE_CONVERSION(attempt, OBJECT_ATTEMPT)
DEFINE_CONVERSION(map, OBJECT_MAP)
DEFINE_CONVERSION(put, OBJECT_PUT)
DEFINE_CONVERSION(file, OBJECT_FILE)

void *object_ancestor(any_object any, enum object_kind kind)
{
    struct object *object = any.object;
    while (object && object_kind(object) != kind)
        object = object->parent;
    return object;
}

bool object_is_alive(any_object any)
{
    for (const struct object *object = any.object; object; object = object->parent)
        if (object->is_gone)
            return false;
    return true;
}

int object_check(any_object object)
{
    if (object_is_alive(object))
        return 0;
    return object_kind(object) <= OBJECT_NAMED_BLOCKS ? -ENOENT : -ESTALE;
}

void object_path(any_object any, struct buffer *into)
{
    struct object *chain[PATH_DEPTH_MAX];
    size_t depth = 0;
    for (struct object *object = any.object; object->parent; object = object->parent)
        if (object_kind(object) != OBJECT_FILE)
            chain[depth++] = object;
    while (depth-- > 0)
        buffer_printf(into, "%s/%s",
                      object_kind(chain[depth]) == OBJECT_EXECUTOR ? "/" EXECUTORS_FOLDER : "",
                      chain[depth]->name);
}

struct owner object_owner(any_object any)
{
    ASSERT(object_kind(any) != OBJECT_FILE);
    /* Named blocks belong to whoever owns their application. */
    struct object *object = as_named_blocks(any.object) ? any.object->parent : any.object;
    LOCK(&object->domain->lock);
    return object->owner;
}

void object_touch(any_object folder, int64_t time)
{
    ASSERT_APPLYING(folder.object->domain);
    folder.object->owner.modified = MAX(folder.object->owner.modified, time);
}

void object_link(any_object child)
{
    RB_INSERT(object_children, &child.object->parent->children, object_ref(child));
}

void object_unlink(any_object child)
{
    child.object->is_gone = true;
    RB_REMOVE(object_children, &child.object->parent->children, child.object);
    object_unref(child);
}

void object_rename(any_object child, char *name)
{
    struct object *object = child.object;
    RB_REMOVE(object_children, &object->parent->children, object);
    free(object->name);
    object->name = name;
    RB_INSERT(object_children, &object->parent->children, object);
}

void *object_child(any_object parent, enum object_kind kind, const char *name)
{
    struct object wanted = {.type = &(struct object_type){.kind = kind}, .name = (char *)name};
    return RB_FIND(object_children, &parent.object->children, &wanted);
}

void *object_first_child(any_object parent, enum object_kind kind)
{
    struct object lowest = {.type = &(struct object_type){.kind = kind}, .name = ""};
    struct object *child = RB_NFIND(object_children, &parent.object->children, &lowest);
    return child && object_kind(child) == kind ? child : NULL;
}

void *object_next_sibling(void *child)
{
    struct object *next = RB_NEXT(object_children, NULL, child);
    return next && next->type == ((struct object *)child)->type ? next : NULL;
}

struct object *object_find(any_object parent, enum object_kind kind, const char *name)
{
    LOCK(&parent.object->domain->lock);
    struct object *child = object_is_alive(parent) ? object_child(parent, kind, name) : NULL;
    return child ? object_ref(child) : NULL;
}

int object_list(any_object parent, enum object_kind kind, name_vector *names)
{
    AUTO_OBJECTS children = {0};
    int error = objects_add_children(&children, parent, kind);
    VECTOR_FOREACH(child, &children)
        if (!error)
            error = names_add(names, (*child)->name);
    return error;
}

void objects_add(object_vector *objects, any_object object)
{
    vector_push(objects, object_ref(object));
}

int objects_add_children(object_vector *objects, any_object parent, enum object_kind kind)
{
    LOCK(&parent.object->domain->lock);
    FOREACH_CHILD(struct object, child, parent, kind)
        objects_add(objects, child);
    return vector_status(objects);
}

void objects_free(object_vector *objects)
{
    VECTOR_FOREACH(object, objects)
        object_unref(*object);
    vector_free(objects);
}

int names_add(name_vector *names, const char *name)
{
    int error = vector_push(names, strdup(name));
    return error || names->items[names->count - 1] ? error : out_of_memory();
}

void names_free(name_vector *names)
{
    VECTOR_FOREACH(name, names)
        free(*name);
    vector_free(names);
}
