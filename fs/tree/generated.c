#include "fs/tree/generated.h"

#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/error.h"

enum { FEWEST_FILES = 16, MOST_FILES = 4096, MOST_BYTES = 16 << 20, RECENT_SLACK = 4 };

#define OPENING_TIME NANOSECONDS /* from a lookup to its open, on a busy machine */

static int compare_nodes(const struct generated *left, const struct generated *right)
{
    return COMPARE(left->entry.node, right->entry.node);
}

static int compare_paths(const struct generated *left, const struct generated *right)
{
    return COMPARE(left->object, right->object) ?: strcmp(left->path, right->path);
}

RB_GENERATE_PRIVATE(generated_nodes, generated, by_node, compare_nodes)
RB_GENERATE_PRIVATE(generated_paths, generated, by_path, compare_paths)

void generated_table_init(struct generated_table *table)
{
    pthread_mutex_init(&table->lock, NULL);
    TAILQ_INIT(&table->files);
    table->last_node = FIRST_GENERATED_NODE;
}

void generated_free_draft(struct generated *draft)
{
    free(draft->path);
    buffer_free(&draft->text);
    buffer_free(&draft->request.ranges);
}

/* The table's lock is held for these four. */
static void drop(struct generated_table *table, struct generated *generated)
{
    if (--generated->references > 0)
        return;
    RB_REMOVE(generated_nodes, &table->nodes, generated);
    generated_free_draft(generated);
    free(generated);
}

/* Later lookups get another node. Whoever has been given this one may yet open it. */
static void supersede(struct generated_table *table, struct generated *generated)
{
    if (generated->is_current)
        RB_REMOVE(generated_paths, &table->paths, generated);
    generated->is_current = false;
}

static void retire(struct generated_table *table, struct generated *generated)
{
    if (!generated->is_kept)
        return;
    supersede(table, generated);
    generated->is_kept = false;
    if (generated->kind != GENERATED_FOLDER) {
        TAILQ_REMOVE(&table->files, generated, by_age);
        table->file_count--;
        table->file_bytes -= generated->text.capacity;
    }
    drop(table, generated);
}

static void make_room(struct generated_table *table, int64_t now)
{
    struct generated *oldest, *next;
    TAILQ_FOREACH_SAFE(oldest, &table->files, by_age, next) {
        size_t slack = now - oldest->looked_up_at < OPENING_TIME ? RECENT_SLACK : 1;
        if (table->file_count < FEWEST_FILES ||
            (table->file_count < MOST_FILES * slack && table->file_bytes < MOST_BYTES * slack))
            break;
        retire(table, oldest);
    }
}

void generated_table_free(struct generated_table *table)
{
    struct generated *generated, *next;
    RB_FOREACH_SAFE(generated, generated_nodes, &table->nodes, next)
        retire(table, generated);
}

static struct generated *add(struct generated_table *table, struct generated *draft)
{
    struct generated *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = *draft;
    *draft = (struct generated){0};
    added->entry.node = ++table->last_node;
    /* cp compares this before and after it opens a file. */
    added->entry.attributes.st_ino =
        FIRST_GENERATED_NODE |
        XXH3_64bits_withSeed(added->path, strlen(added->path), added->object);
    added->references = 1;
    added->is_current = added->is_kept = true;
    RB_INSERT(generated_nodes, &table->nodes, added);
    RB_INSERT(generated_paths, &table->paths, added);
    if (added->kind == GENERATED_FOLDER)
        return added;
    make_room(table, clock_now());
    TAILQ_INSERT_TAIL(&table->files, added, by_age);
    table->file_count++;
    table->file_bytes += added->text.capacity;
    return added;
}

/* Writing to a .config changes the size that the kernel has for it, so none is used twice. */
static bool can_stand_for(const struct generated *known, const struct generated *draft)
{
    const struct stat *one = &known->entry.attributes, *other = &draft->entry.attributes;
    return known->kind == draft->kind && known->kind != GENERATED_CONFIG &&
           known->stamp == draft->stamp && known->error == draft->error &&
           (known->kind == GENERATED_FOLDER ||
            (one->st_mode == other->st_mode && one->st_uid == other->st_uid &&
             one->st_gid == other->st_gid));
}

int generated_publish(struct generated_table *table, struct generated *draft, struct entry *entry)
{
    if (draft->text.size)
        draft->stamp = XXH3_64bits(draft->text.data, draft->text.size);
    *entry = draft->entry;
    HOLD(&table->lock);
    struct generated *known = RB_FIND(generated_paths, &table->paths, draft);
    if (known && !can_stand_for(known, draft)) {
        supersede(table, known);
        known = NULL;
    }
    if (known && known->kind != GENERATED_FOLDER) {
        TAILQ_REMOVE(&table->files, known, by_age);
        TAILQ_INSERT_TAIL(&table->files, known, by_age);
    }
    if (!known && !(known = add(table, draft)))
        return out_of_memory();
    known->lookups++;
    known->looked_up_at = clock_now();
    entry->node = known->entry.node;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the table has it */
    entry->attributes.st_ino = known->entry.attributes.st_ino;
    return 0;
}

static struct generated *find(struct generated_table *table, node_id node)
{
    return RB_FIND(generated_nodes, &table->nodes, &(struct generated){.entry.node = node});
}

struct generated *generated_find(struct generated_table *table, node_id node)
{
    HOLD(&table->lock);
    struct generated *generated = find(table, node);
    if (generated)
        generated->references++;
    return generated;
}

void generated_drop(struct generated_table *table, struct generated *generated)
{
    HOLD(&table->lock);
    drop(table, generated);
}

void generated_forget(struct generated_table *table, node_id node, uint64_t lookups)
{
    HOLD(&table->lock);
    struct generated *generated = find(table, node);
    if (generated && (generated->lookups -= lookups) == 0)
        retire(table, generated);
}
