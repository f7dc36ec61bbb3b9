#include "trainer/session/saver.h"

#include <inttypes.h>
#include <time.h>

#include "common/base/gauges.h"
#include "common/base/log.h"
#include "common/base/random.h"

static void measure(const struct manifest *manifest)
{
    gauge_set(GAUGE_CHECKPOINT_STEP, (double)manifest->position.steps);
    gauge_set(GAUGE_CHECKPOINT_TIME, (double)manifest->time);
}

bool saver_init(struct saver *saver, const struct setup *setup, struct job_control *control,
                struct client *client, struct training_log *log,
                const struct validation *validation, const struct manifest *resumed,
                struct error *error)
{
    *saver = (struct saver){.setup = setup,
                            .control = control,
                            .validation = validation,
                            .log = log,
                            .client = client_fork(client, error),
                            .last_s = clock_seconds()};
    if (resumed) {
        saver->manifest = *resumed;
        measure(resumed);

        saver->has_latest = true;
    }
    return saver->client != NULL;
}

void saver_close(struct saver *saver)
{
    thread_join(&saver->thread);
    client_destroy(saver->client);
    saver->client = NULL;
}

/* A request that a pserver could not carry out spoils the save, but only a lost pserver the job. */
static bool request(struct saver *saver, Sounder__Action action, struct error *error)
{
    struct manifest *manifest = &saver->manifest;
    struct checkpoint_reply reply = {0};
    bool ok = client_checkpoint_request(saver->client, action, manifest->id,
                                        action == SOUNDER__ACTION__ACTION_COMMIT ? manifest : NULL,
                                        &reply, error);
    free(reply.manifest);
    manifest->bytes += reply.bytes;
    if (ok && *reply.failure && saver->has_latest) {
        log_error("the checkpoint of step %" PRIu64 " failed, and the older ones are kept: %s",
                  manifest->position.steps, reply.failure);
        text_format(saver->failure, sizeof saver->failure, "%s", reply.failure);
        saver->has_latest = false;
    }
    return ok;
}

static bool commit_or_discard(struct saver *saver, struct error *error)
{
    if (saver->has_latest) {
        TRY(request(saver, SOUNDER__ACTION__ACTION_SYNC, error));
    }
    if (saver->has_latest) {
        TRY(request(saver, SOUNDER__ACTION__ACTION_COMMIT, error));
    }
    return saver->has_latest || request(saver, SOUNDER__ACTION__ACTION_DISCARD, error);
}

static void complete_save(void *context)
{
    struct saver *saver = context;
    struct error error;
    if (!commit_or_discard(saver, &error)) {
        saver->has_latest = false;
        job_control_fail(saver->control, &error);
    } else if (saver->has_latest) {
        measure(&saver->manifest);
        log_info("saved step %" PRIu64 ": %.1f MiB, with a pause of %.2f s",
                 saver->manifest.position.steps, (double)saver->manifest.bytes / (1 << 20),
                 saver->pause_s);
    }
}

static void describe(struct saver *saver, const struct position *cut, uint64_t id)
{
    const struct setup *setup = saver->setup;
    struct manifest *manifest = &saver->manifest;
    const struct job *job = setup->job;
    *manifest = (struct manifest){.format = setup_saved_format(setup),
                                  .id = id,
                                  .time = (uint64_t)time(NULL),
                                  .shards = MAX(job->cluster.endpoints.count, 1),
                                  .position = *cut,
                                  .validation = *saver->validation,
                                  .curve = saver->log->curve,
                                  .epoch_examples = saver->log->epoch_examples,
                                  .batches_per_step = setup->model.schema.batches_per_step};
    manifest->position.loss = saver->log->position.loss;
    manifest->position.seconds = saver->log->position.seconds;
    manifest->position.totals = job_control_totals(saver->control, &saver->log->position.totals);
    manifest->position.totals.repeated_batches += cut->totals.repeated_batches;
    for (size_t i = 0; i < job->data.train.count; i++) {
        text_append(manifest->inputs, sizeof manifest->inputs, "%s%s", i ? "," : "",
                    job->data.train.items[i]);
    }
    text_make_printable(manifest->inputs);
    setup_saved_signature(setup, &manifest->signature);
}

static bool is_saved(const struct saver *saver, const struct position *cut)
{
    const struct position *saved = &saver->manifest.position;
    bool same = saver->has_latest && saved->steps == cut->steps &&
                saved->examples == cut->examples &&
                saver->manifest.validation.evaluations == saver->validation->evaluations;
    for (size_t slice = 0; same && slice < cut->slices; slice++) {
        same = !offset_is_before(position_offset(saved, slice), position_offset(cut, slice));
    }
    return same;
}

static bool begin_save(struct saver *saver, const struct position *cut, uint64_t id,
                       struct error *error)
{
    double start_s = clock_seconds();
    thread_join(&saver->thread);
    if (is_saved(saver, cut)) {
        saver->last_s = start_s;
        return true;
    }
    describe(saver, cut, id);
    saver->has_latest = true;
    TRY(training_log_sync(saver->log, error));
    TRY(request(saver, SOUNDER__ACTION__ACTION_WRITE, error));
    saver->last_s = clock_seconds();
    saver->pause_s = saver->last_s - start_s;
    return thread_start(&saver->thread, "save", complete_save, saver, error);
}

bool saver_wait(struct saver *saver, struct error *error)
{
    thread_join(&saver->thread);
    if (!saver->has_latest) {
        return FAIL(error, STATUS_FAILED, "the last checkpoint could not be saved%s%s",
                    *saver->failure ? ": " : "", saver->failure);
    }
    return true;
}

static bool amend(struct saver *saver, struct error *error)
{
    struct checkpoint_reply reply = {0};
    bool ok = !saver->client ||
              client_checkpoint_request(saver->client, SOUNDER__ACTION__ACTION_AMEND,
                                        saver->manifest.id, &saver->manifest, &reply, error);
    if (*reply.failure) {
        log_warning("cannot add to the checkpoint's manifest: %s", reply.failure);
    }
    free(reply.manifest);
    return ok;
}

/* The end may have been saved already, as an ordinary checkpoint. */
bool saver_finish(struct saver *saver, const struct position *cut, struct error *error)
{
    if (!saver->client) {
        return true;
    }
    TRY(begin_save(saver, cut, random_identity() >> 1, error));
    TRY(saver_wait(saver, error));
    bool is_marked = saver->manifest.final;
    saver->manifest.final = 1;
    return is_marked || amend(saver, error);
}

bool saver_is_due_by_clock(struct saver *saver)
{
    if (!saver->client) {
        return false;
    }
    const struct job *job = saver->setup->job;
    double now_s = clock_seconds();
    if (saver->seen_steps != saver->log->position.steps) {
        saver->seen_steps = saver->log->position.steps;
        saver->seen_s = now_s;
    }
    bool has_stalled = saver->setup->train.pipe && saver->last_s < saver->seen_s &&
                       now_s - saver->seen_s >= job->cluster.peer_timeout_s / 2;
    return has_stalled || now_s - saver->last_s >= job->saving.save_seconds;
}

bool saver_save(struct saver *saver, const struct position *cut, struct error *error)
{
    int stop_status = job_control_stop_status(saver->control);
    TRY(begin_save(saver, cut, random_identity() >> 1, error));
    if (!stop_status) {
        return true;
    }
    TRY(saver_wait(saver, error));
    job_control_stop_now(saver->control, stop_status);
    return FAIL(error, STATUS_FAILED, "the job has ended");
}

bool saver_poll(struct saver *saver, struct error *error)
{
    if (!saver->client) {
        return true;
    }
    uint64_t steps = saver->log->position.steps;
    bool due = steps > saver->manifest.position.steps &&
               (steps % saver->setup->job->saving.save_steps == 0 || saver_is_due_by_clock(saver));
    return !(due || job_control_stop_status(saver->control)) ||
           saver_save(saver, &saver->log->position, error);
}

bool saver_keep_best(struct saver *saver, const struct position *cut, bool *kept,
                     struct error *error)
{
    bool ok = begin_save(saver, cut, saver->validation->best_id, error);
    thread_join(&saver->thread);
    *kept = saver->has_latest;
    return ok;
}

bool saver_recall_best(struct saver *saver, struct client *client, uint64_t id, struct error *error)
{
    struct checkpoint_reply reply = {0};
    bool ok = client_checkpoint_request(client, SOUNDER__ACTION__ACTION_RECALL, id, NULL, &reply,
                                        error) &&
              (!reply.manifest || manifest_parse(&saver->manifest, reply.manifest, error));
    free(reply.manifest);
    if (!ok) {
        return FAIL_WITHIN(error, "the best model");
    }
    return true;
}

bool saver_note_test(struct saver *saver, struct quality test, struct error *error)
{
    saver->manifest.test = test;
    return amend(saver, error);
}
