#include "trainer/session/background_save.h"

#include <inttypes.h>
#include <time.h>

#include "common/base/gauges.h"
#include "common/base/log.h"

enum {
    POLL_MS_MAX = 16,
    CHECKPOINT_LAYERS_MAX = 32,
};

static const double LONG_WAIT_S = 0.25;

bool background_save_init(struct background_save *save, struct background_save like,
                          struct error *error)
{
    *save = (struct background_save){like.setup, like.control, like.log,
                                     client_fork(like.client, error), .publishes = like.publishes};
    return save->client != NULL;
}

void background_save_wait(struct background_save *save)
{
    atomic_store(&save->is_awaited, true);
    thread_join(&save->thread);
    atomic_store(&save->is_awaited, false);
}

void background_save_close(struct background_save *save)
{
    background_save_wait(save);
    client_destroy(save->client);
    save->client = NULL;
}

static const char *noun_of(const struct background_save *save)
{
    return save->publishes ? "publication" : "checkpoint";
}

void background_save_make_way(struct background_save *save)
{
    double start_s = clock_seconds();
    background_save_wait(save);
    save->pause_s = clock_seconds() - start_s;
    if (save->pause_s >= LONG_WAIT_S) {
        log_info("waited %.2f s for the %s before, which was still being written", save->pause_s,
                 noun_of(save));
    }
}

static bool send_order(struct background_save *save, Sounder__Order *order,
                       struct checkpoint_reply *reply, struct error *error)
{
    *reply = (struct checkpoint_reply){0};
    order->publication = save->publishes;
    bool ok = client_exchange(save->client,
                              &(struct exchange){.order = order, .checkpoint_reply = reply}, error);
    free(reply->manifest);
    reply->manifest = NULL;
    return ok;
}

static void spoil(struct background_save *save, const char *failure)
{
    if (save->is_whole) {
        log_error("the %s of step %" PRIu64 " failed, and the older ones are kept: %s",
                  noun_of(save), save->manifest.position.steps, failure);
        text_format(save->failure, sizeof save->failure, "%s", failure);
        save->is_whole = false;
    }
}

/* A step that a pserver could not carry out spoils the save, but only a lost pserver the job. */
static bool request(struct background_save *save, Sounder__Order order, Sounder__Action action,
                    struct checkpoint_reply *reply, struct error *error)
{
    order.action = action;
    order.id = save->manifest.id;
    TRY(send_order(save, &order, reply, error));
    if (*reply->failure) {
        spoil(save, reply->failure);
    }
    return true;
}

/* It polls, since a request that waited would take one of a pserver's threads from training. The
 * pservers keep the deadline. */
static bool await_files(struct background_save *save, struct checkpoint_reply *reply,
                        struct error *error)
{
    *reply = (struct checkpoint_reply){.pending = true};
    struct wait wait = wait_begin(job_control_deadline(save->control));
    for (uint64_t wait_ms = 1; save->is_whole && reply->pending;
         wait_ms = MIN(wait_ms + 1, POLL_MS_MAX)) {
        nanosleep(&(struct timespec){.tv_nsec = (long)wait_ms * 1000000}, NULL);
        TRY(request(save, (Sounder__Order)SOUNDER__ORDER__INIT, SOUNDER__ACTION__ACTION_POLL, reply,
                    error));
        if (reply->pending && save->is_awaited && wait_notice_due(&wait)) {
            log_info("waiting for the %s of step %" PRIu64 ", which is still being written",
                     noun_of(save), save->manifest.position.steps);
        }
    }
    save->manifest.bytes = save->manifest.layer_count > 0 ? reply->delta_bytes : reply->bytes;
    return true;
}

static bool commit_or_discard(struct background_save *save, struct error *error)
{
    Sounder__Order order = SOUNDER__ORDER__INIT;
    struct checkpoint_reply reply;
    if (!save->is_whole) {
        TRY(request(save, order, SOUNDER__ACTION__ACTION_CANCEL, &reply, error));
        return request(save, order, SOUNDER__ACTION__ACTION_DISCARD, &reply, error);
    }
    Sounder__Order commit = order;
    commit.manifest = manifest_format(&save->manifest, error);
    bool ok =
        commit.manifest && request(save, commit, SOUNDER__ACTION__ACTION_COMMIT, &reply, error);
    free(commit.manifest);
    return ok &&
           (save->is_whole || request(save, order, SOUNDER__ACTION__ACTION_DISCARD, &reply, error));
}

static void announce(const struct background_save *save, const struct checkpoint_reply *written)
{
    const struct manifest *manifest = &save->manifest;
    char wait[64] = "";
    if (written->waited_s >= 0.005) {
        text_format(wait, sizeof wait, ", where training waited %.2f s for the disk",
                    written->waited_s);
    }
    log_info("%s step %" PRIu64
             ": %.1f MiB%s, with a pause of %.3f s and %.2f s in the background%s",
             save->publishes ? "published" : "saved", manifest->position.steps,
             (double)manifest->bytes / (1 << 20), manifest->layer_count > 0 ? " of changes" : "",
             save->pause_s, clock_seconds() - save->cut_s, wait);
    if (!save->publishes) {
        gauge_set(GAUGE_CHECKPOINT_STEP, (double)manifest->position.steps);
        gauge_set(GAUGE_CHECKPOINT_TIME, (double)manifest->time);
    }
}

/* A resumed job cuts its loss log back to the checkpoint, so the log must reach that far. */
static void complete(void *context)
{
    struct background_save *save = context;
    struct checkpoint_reply written;
    struct error error;
    if ((!save->publishes && !training_log_sync_flushed(save->log, &error)) ||
        !await_files(save, &written, &error) || !commit_or_discard(save, &error)) {
        save->is_whole = false;
        job_control_fail(save->control, &error);
    } else if (save->is_whole) {
        announce(save, &written);
    }
    atomic_store(&save->is_under_way, false);
}

bool background_save_has(const struct background_save *save, const struct position *cut)
{
    const struct position *saved = &save->manifest.position;
    bool same = save->is_whole && !save->is_inherited && saved->steps == cut->steps &&
                saved->examples == cut->examples;
    for (size_t slice = 0; same && slice < cut->slices; slice++) {
        same = !offset_is_before(position_offset(saved, slice), position_offset(cut, slice));
    }
    return same;
}

void background_save_describe(const struct background_save *save, const struct position *cut,
                              uint64_t id, struct manifest *manifest)
{
    const struct setup *setup = save->setup;
    const struct position *logged = &save->log->position;
    const struct job *job = setup->job;
    *manifest = (struct manifest){.format = setup_saved_format(setup),
                                  .id = id,
                                  .time = (uint64_t)time(NULL),
                                  .shards = MAX(job->cluster.endpoints.count, 1),
                                  .position = *cut,
                                  .epoch_examples = save->log->epoch_examples,
                                  .batches_per_step = setup->model.schema.batches_per_step,
                                  .published = save->publishes};
    manifest->position.loss = logged->loss;
    manifest->position.seconds = logged->seconds;
    manifest->position.totals = job_control_totals(save->control, &logged->totals);
    manifest->position.totals.repeated_batches += cut->totals.repeated_batches;
    for (size_t i = 0; i < job->data.train.count; i++) {
        text_append(manifest->inputs, sizeof manifest->inputs, "%s%s", i ? "," : "",
                    job->data.train.items[i]);
    }
    text_make_printable(manifest->inputs);
    setup_saved_signature(setup, &manifest->signature);
}

/* A reader goes through every layer. So a chain ends, and the model is written whole again, before
 * it would be half as large again as that. */
static bool chain_has_room(const struct background_save *save, const struct checkpoint_reply *sizes)
{
    const struct manifest *parent = &save->manifest;
    uint64_t bytes = sizes->delta_bytes + manifest_chain_bytes(parent);
    return parent->layer_count + 1 < (save->publishes ? LAYERS_MAX : CHECKPOINT_LAYERS_MAX) &&
           bytes <= sizes->bytes + sizes->bytes / 2;
}

/* A publication has a delta whenever it can, for those who follow, even if it has a base too. */
static bool plan(struct background_save *save, const struct manifest *described,
                 Sounder__Order *cut, struct error *error)
{
    struct checkpoint_reply sizes = {.failure = "there is no parent"};
    struct manifest *manifest = &save->manifest;
    cut->counts_changes = save->publishes || save->setup->job->saving.incremental;
    if (cut->counts_changes && save->is_whole) {
        Sounder__Order order = SOUNDER__ORDER__INIT;
        order.action = SOUNDER__ACTION__ACTION_ESTIMATE;
        order.parent = manifest->id;
        TRY(send_order(save, &order, &sizes, error));
    }
    bool extends = !*sizes.failure && chain_has_room(save, &sizes);
    cut->parent = extends || (!*sizes.failure && save->publishes) ? manifest->id : 0;
    cut->with_base = !extends;
    struct layer layers[LAYERS_MAX];
    size_t layer_count = extends ? manifest->layer_count + 1 : 0;
    for (size_t age = 0; age < layer_count; age++) {
        layers[age] = manifest_layer(manifest, age);
    }
    *manifest = *described;
    manifest->parent_id = cut->parent;
    manifest->layer_count = layer_count;
    array_copy(manifest->layers, 0, layers, layer_count, sizeof *layers);
    return true;
}

bool background_save_begin(struct background_save *save, const struct manifest *described,
                           struct error *error)
{
    double start_s = clock_seconds();
    Sounder__Order cut = SOUNDER__ORDER__INIT;
    TRY(training_log_flush(save->log, error));
    TRY(plan(save, described, &cut, error));
    save->is_whole = true;
    save->is_inherited = false;
    *save->failure = '\0';
    if (!request(save, cut, SOUNDER__ACTION__ACTION_CUT, &(struct checkpoint_reply){0}, error)) {
        save->is_whole = false;
        return false;
    }
    save->cut_s = clock_seconds();
    save->pause_s += save->cut_s - start_s;
    atomic_store(&save->is_under_way, true);
    return thread_start(&save->thread, save->publishes ? "publish" : "save", complete, save, error);
}
