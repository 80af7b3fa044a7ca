/* The output of one map or spread task: it makes entries, combines them, and sends each to its
 * bucket in an attempt. */
#pragma once

#include "fs/client/attempt.h"
#include "fs/job/entries/combiner.h"
#include "fs/job/tasks/stage.h"
#include "fs/records/partitioner.h"
#include "fs/records/reader.h"

enum route { ROUTE_BY_HASH, ROUTE_BY_BOUNDS, ROUTE_TO_STAGED };

struct router {
    const struct job *job;
    struct worker *worker;
    enum route route;
    struct client_attempt attempt;
    bool has_attempt;
    struct run_files files;
    struct partitioner partitioner;

    struct combiner combiner;
    bool labels_are_keys; /* This holds for the tallies that are in the combiner. */
    struct buffer label;
    uint64_t random_state;

    /* These describe what has been routed. */
    struct map_totals totals;
    struct sample sample;
};

/* Begins an attempt at the map. Call router_close() whether or not this succeeds. */
int router_open(struct router *router, struct worker *worker, const struct target *shuffle,
                uint64_t map);
/* Takes all of a reader's records. */
int router_take_records(struct router *router, struct record_reader *reader);
/* Takes an entry that a map task has staged. */
int router_take_entry(struct router *router, const struct entry *entry);
/* Empties the combiner, which makes the totals final. */
int router_flush(struct router *router);
/* `notes` may be NULL. That another attempt has won the map is no failure. */
int router_commit(struct router *router, const struct buffer *notes);
/* Aborts the attempt, unless it has committed. It leaves error_text() as it was. */
void router_close(struct router *router);
