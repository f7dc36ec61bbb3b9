#include "trainer/session/saver.h"

#include "common/base/gauges.h"
#include "common/base/log.h"
#include "common/base/random.h"

bool saver_init(struct saver *saver, struct background_save like,
                const struct validation *validation, const struct manifest *resumed,
                const struct manifest *continued, struct error *error)
{
    *saver = (struct saver){.validation = validation, .last_s = clock_seconds()};
    TRY(background_save_init(&saver->save, like, error));
    if (resumed || continued) {
        saver->save.manifest = resumed ? *resumed : *continued;
        saver->save.is_whole = true;
        saver->save.is_inherited = !resumed;
    }
    if (resumed) {
        saver->last_steps = resumed->position.steps;
        gauge_set(GAUGE_CHECKPOINT_STEP, (double)resumed->position.steps);
        gauge_set(GAUGE_CHECKPOINT_TIME, (double)resumed->time);
    }
    return true;
}

void saver_close(struct saver *saver)
{
    background_save_close(&saver->save);
}

static bool begin_save(struct saver *saver, const struct position *cut, uint64_t id,
                       struct error *error)
{
    struct background_save *save = &saver->save;
    background_save_make_way(save);
    saver->last_s = clock_seconds();
    saver->last_steps = cut->steps;
    if (background_save_has(save, cut) &&
        save->manifest.validation.evaluations == saver->validation->evaluations) {
        return true;
    }
    struct manifest manifest;
    background_save_describe(save, cut, id, &manifest);
    manifest.validation = *saver->validation;
    manifest.curve = save->log->curve;
    return background_save_begin(save, &manifest, error);
}

/* With the pservers at rest until it returns. */
static bool save_now(struct saver *saver, const struct position *cut, struct error *error)
{
    do {
        TRY(begin_save(saver, cut, random_identity() >> 1, error));
        background_save_wait(&saver->save);
    } while (background_save_lost_delta(&saver->save));
    return saver_wait(saver, error);
}

bool saver_wait(struct saver *saver, struct error *error)
{
    background_save_wait(&saver->save);
    if (!saver->save.is_whole) {
        return FAIL(error, STATUS_FAILED, "the last checkpoint could not be saved%s%s",
                    *saver->save.failure ? ": " : "", saver->save.failure);
    }
    return true;
}

static bool amend(struct saver *saver, struct error *error)
{
    struct checkpoint_reply reply = {0};
    bool ok =
        !saver_saves(saver) ||
        client_checkpoint_request(saver->save.client, SOUNDER__ACTION__ACTION_AMEND,
                                  saver->save.manifest.id, &saver->save.manifest, &reply, error);
    if (*reply.failure) {
        log_warning("cannot add to the checkpoint's manifest: %s", reply.failure);
    }
    free(reply.manifest);
    return ok;
}

/* The end may have been saved already, as an ordinary checkpoint. */
bool saver_finish(struct saver *saver, const struct position *cut, struct error *error)
{
    if (!saver_saves(saver)) {
        return true;
    }
    TRY(save_now(saver, cut, error));
    bool is_marked = saver->save.manifest.final;
    saver->save.manifest.final = 1;
    return is_marked || amend(saver, error);
}

bool saver_is_due_by_clock(struct saver *saver)
{
    if (!saver_saves(saver)) {
        return false;
    }
    const struct job *job = saver->save.setup->job;
    double now_s = clock_seconds();
    if (saver->seen_steps != saver->save.log->position.steps) {
        saver->seen_steps = saver->save.log->position.steps;
        saver->seen_s = now_s;
    }
    bool has_stalled = saver->save.setup->train.pipe && saver->last_s < saver->seen_s &&
                       now_s - saver->seen_s >= job->cluster.peer_timeout_s / 2;
    return !saver->save.is_under_way &&
           (has_stalled || now_s - saver->last_s >= job->saving.save_seconds ||
            background_save_lost_delta(&saver->save));
}

bool saver_save(struct saver *saver, const struct position *cut, struct error *error)
{
    int stop_status = job_control_stop_status(saver->save.control);
    if (!stop_status) {
        return begin_save(saver, cut, random_identity() >> 1, error);
    }
    TRY(save_now(saver, cut, error));
    job_control_stop_now(saver->save.control, stop_status);
    return FAIL(error, STATUS_FAILED, "the job has ended");
}

bool saver_poll(struct saver *saver, struct error *error)
{
    if (!saver_saves(saver)) {
        return true;
    }
    uint64_t steps = saver->save.log->position.steps;
    bool due =
        steps > saver->last_steps &&
        (steps % saver->save.setup->job->saving.save_steps == 0 || saver_is_due_by_clock(saver));
    return !(due || job_control_stop_status(saver->save.control)) ||
           saver_save(saver, &saver->save.log->position, error);
}

bool saver_keep_best(struct saver *saver, const struct position *cut, bool *kept,
                     struct error *error)
{
    bool ok = begin_save(saver, cut, saver->validation->best_id, error);
    background_save_wait(&saver->save);
    *kept = saver->save.is_whole;
    return ok;
}

bool saver_recall_best(struct saver *saver, struct client *client, uint64_t id, struct error *error)
{
    struct checkpoint_reply reply = {0};
    bool ok = client_checkpoint_request(client, SOUNDER__ACTION__ACTION_RECALL, id, NULL, &reply,
                                        error) &&
              (!reply.manifest || manifest_parse(&saver->save.manifest, reply.manifest, error));
    free(reply.manifest);
    if (!ok) {
        return FAIL_WITHIN(error, "the best model");
    }
    return true;
}

bool saver_note_test(struct saver *saver, struct quality test, struct error *error)
{
    saver->save.manifest.test = test;
    return amend(saver, error);
}
