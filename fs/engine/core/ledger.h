/* An application's ledger: what it holds, its quota, and which of its drafts are open. Each of its
 * shuffles, and its named blocks, have an account in the ledger. */
#pragma once

#include "fs/base/containers.h"
#include "fs/engine/core/lock.h"
#include "fs/engine/engine.h"

struct ledger {
    struct lock lock; /* It covers the rest, the accounts, and the drafts' states. */
    struct usage total;
    int64_t quota;
    TAILQ_HEAD(, draft) open_drafts;
};

struct account {
    struct ledger *ledger;
    struct usage usage;
    bool is_closed; /* Its shuffle was released, so its usage has left the ledger's total. */
};

void usage_add(struct usage *sum, const struct usage *part, int sign);

void account_add(struct account *account, struct usage change);
void account_add_locked(struct account *account, struct usage change);
struct usage account_usage(struct account *account);
/* Frees its share of the quota at once, though the janitor has yet to clear what it holds. */
void account_close(struct account *account);
