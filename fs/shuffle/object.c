#include "fs/shuffle/object.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"
#include "fs/shuffle/catalog.h"

static int compare_ids(const struct object *left, const struct object *right)
{
    uint64_t one = left->id, other = right->id;
    return COMPARE(one, other);
}

static int compare_names(const struct object *left, const struct object *right)
{
    return strcmp(left->name, right->name);
}

RB_GENERATE_PRIVATE(object_ids, object, by_id, compare_ids)
RB_GENERATE(object_names, object, by_name, compare_names)

/* The registry's lock is held. */
static void enroll(struct registry *registry, struct object *object)
{
    if (object->kind == OBJECT_FILE) {
        object->id = FIRST_FILE_ID + registry->last_file_id++;
    } else if (object->kind != OBJECT_ROOT) {
        uint64_t id = registry->last_id + 1;
        object->id = registry->last_id = id + ((id & 1) != (object->kind >= OBJECT_ATTEMPT));
    }
    RB_INSERT(object_ids, &registry->objects, object);
}

void *object_new(struct catalog *catalog, struct object *parent, enum object_kind kind, size_t size,
                 const char *name, struct owner owner)
{
    struct object *object = calloc(1, size);
    char *copy = strdup(name);
    HOLD(&catalog->registry.lock);
    if (!object || !copy || catalog->registry.last_id > LAST_FOLDER_ID / 2) {
        free(object);
        free(copy);
        return NULL;
    }
    object->kind = kind;
    object->references = 1;
    object->catalog = catalog;
    object->parent = parent ? object_hold(parent) : NULL;
    object->name = copy;
    object->owner = owner;
    enroll(&catalog->registry, object);
    return object;
}

void *object_hold(void *object)
{
    ((struct object *)object)->references++;
    return object;
}

void object_drop(void *held)
{
    for (struct object *object = held, *parent; object && --object->references == 0;
         object = parent) {
        {
            HOLD(&object->catalog->registry.lock);
            RB_REMOVE(object_ids, &object->catalog->registry.objects, object);
        }
        parent = object->parent;
        if (object->destroy)
            object->destroy(object);
        free(object->name);
        free(object);
    }
}

void object_cleanup(void *pointer)
{
    object_drop(*(void **)pointer);
}

struct object *object_find(struct catalog *catalog, uint64_t id)
{
    HOLD(&catalog->registry.lock);
    struct object *object =
        RB_FIND(object_ids, &catalog->registry.objects, &(struct object){.id = id});
    int references = object ? object->references : 0;
    while (references > 0)
        if (atomic_compare_exchange_weak(&object->references, &references, references + 1))
            return object;
    return NULL;
}

struct object *object_named(struct object_names *names, const char *name)
{
    return RB_FIND(object_names, names, &(struct object){.name = (char *)name});
}

void object_swap_ids(struct object *object, struct object *heir)
{
    struct registry *registry = &object->catalog->registry;
    HOLD(&registry->lock);
    RB_REMOVE(object_ids, &registry->objects, object);
    RB_REMOVE(object_ids, &registry->objects, heir);
    heir->id = atomic_exchange(&object->id, heir->id);
    RB_INSERT(object_ids, &registry->objects, object);
    RB_INSERT(object_ids, &registry->objects, heir);
}

void object_renew_id(struct object *object)
{
    struct registry *registry = &object->catalog->registry;
    HOLD(&registry->lock);
    RB_REMOVE(object_ids, &registry->objects, object);
    enroll(registry, object);
}

bool object_alive(const void *held)
{
    for (const struct object *object = held; object; object = object->parent)
        if (object->gone)
            return false;
    return true;
}

/* Only mkdir, which the kernel sees, gives a folder's name a new meaning. A commit can give one to
 * a map's name behind its back. */
int object_id_error(uint64_t id)
{
    return id >= FIRST_FILE_ID || (id & 1) ? -ESTALE : -ENOENT;
}

int object_check(const void *object)
{
    return object_alive(object) ? 0 : object_id_error(((const struct object *)object)->id);
}

void object_path(const struct object *object, struct buffer *into)
{
    const struct object *chain[OBJECT_FILE];
    size_t depth = 0;
    for (; object->parent; object = object->parent)
        chain[depth++] = object;
    while (depth-- > 0)
        buffer_printf(into, "%s/%s", chain[depth]->kind == OBJECT_EXECUTOR ? "/.executors" : "",
                      chain[depth]->name);
}

bool caller_may(const struct caller *caller, const struct owner *owner, int access)
{
    if (!caller->checked || caller->uid == 0)
        return true;
    int64_t mode = owner->mode;
    if (caller->uid == owner->uid)
        mode >>= 6;
    else if (((mode ^ mode >> 3) & access) &&
             (caller->gid == owner->gid || caller->in_group(caller, owner->gid)))
        mode >>= 3;
    return (mode & access) == access;
}

bool caller_may_empty(const struct caller *caller, const struct owner *owner)
{
    return !caller->checked || caller->uid == 0 || caller->uid == owner->uid ||
           (!(owner->mode & S_ISVTX) && caller_may(caller, owner, W_OK | X_OK));
}

struct owner caller_owner(const struct caller *caller, const struct owner *folder, mode_t mode)
{
    bool inherits = folder->mode & S_ISGID;
    return (struct owner){caller->uid, inherits ? folder->gid : caller->gid,
                          (mode & ~caller->umask & ALLPERMS) |
                              (inherits && S_ISDIR(mode) ? S_ISGID : 0),
                          clock_file_time()};
}
