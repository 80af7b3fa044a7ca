#include "fs/engine/model/app.h"

#include "fs/base/clock.h"

static const struct object_type app_type = {.kind = OBJECT_APP, .destroy = folder_destroy};
static const struct object_type executor_type = {.kind = OBJECT_EXECUTOR,
                                                 .destroy = folder_destroy};

static void describe_app(const struct folder *folder, struct folder_row *row)
{
    row->used_until = folder->object.idle_time->leased_until;
}

int app_new(struct folder *store, const struct folder_row *row, struct folder **made)
{
    int error = folder_new(&app_type, sizeof(struct app), store, row, made);
    if (error)
        return error;
    struct app *app = (struct app *)*made;
    domain_init(&app->domain, store->object.domain);
    app->folder.object.domain = &app->domain;
    app->folder.object.idle_time = &app->idle_time;
    app->folder.describe = describe_app;
    app->idle_time.leased_until = row->used_until;
    app->idle_time.used_at = MIN(row->used_until, clock_now());
    lock_init(&app->ledger.lock, RANK_LEDGER);
    TAILQ_INIT(&app->ledger.open_drafts);
    app->ledger.quota = app->folder.in_force.quota;
    app->account.ledger = &app->ledger;
    return 0;
}

int executor_new(struct folder *app, const struct folder_row *row, struct folder **made)
{
    return folder_new(&executor_type, sizeof(struct executor), app, row, made);
}

int64_t app_quota(struct app *app)
{
    LOCK(&app->ledger.lock);
    return app->ledger.quota;
}
