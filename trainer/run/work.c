#include "trainer/run/work.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "trainer/comm/geo.h"
#include "trainer/run/async.h"
#include "trainer/run/evaluate.h"
#include "trainer/run/resume.h"
#include "trainer/run/summary.h"
#include "trainer/run/sync.h"

struct work {
    struct setup *setup;
    struct fate *fate;
    struct schema schema; /* as the servers know it */
    struct meter meter;
    struct client *client;
    struct manifest start; /* other trainers than 0 know only its position */
    bool resumes;
    struct saver saver;
    struct progress progress;
    struct summary summary;
};

/* With no schema, the client only gives orders. */
static struct client *connect_to(struct work *work, const struct schema *schema,
                                 struct error *error)
{
    const struct job *job = work->setup->job;
    return work->fate->member
               ? client_create_remote(job, schema, work->fate->member, &work->meter, error)
               : client_create_local(job, &work->schema, &work->meter, error);
}

/* A resumed job keeps its slice count, so the pservers are told of the tables only now. */
static bool connect_at_start(struct work *work, struct error *error)
{
    if (work->start.position.slices) {
        setup_set_slices(work->setup, work->start.position.slices);
    }
    work->start.position.slices = work->setup->job->slices;
    if (work->fate->member || !work->client) {
        client_destroy(work->client);
        work->client = connect_to(work, &work->schema, error);
    }
    return work->client != NULL;
}

/* Trainer 0 gives the pservers their starting weights, while the others wait. */
static bool prepare(struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    struct member *member = work->fate->member;
    if (member && !member_await_gathering(member, error)) {
        return false;
    }
    work->client = connect_to(work, NULL, error);
    bool ok = work->client &&
              (!setup->job->checkpoints ||
               resume_find(setup, work->client, &work->start, &work->resumes, error)) &&
              connect_at_start(work, error);
    if (ok && work->resumes) {
        ok = resume_restore(&work->start, work->client, error);
    } else if (ok && setup->job->init_params) {
        ok = init_params_load(&setup->init_params, &work->schema, work->client, error);
    }
    work->meter = (struct meter){0};
    if (ok && member) {
        member_report_loaded(member, &work->start.position);
    }
    return ok;
}

static bool train_own_share(struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    const struct job *job = setup->job;
    const struct position *position = &work->progress.position;
    if (setup->slices.begin == setup->slices.end || position->steps >= job->steps ||
        position->epoch >= job->epochs) {
        if (work->resumes) {
            log_warning("the checkpoint has reached --epochs or --steps, so nothing is trained");
        }
        return true;
    }
    return job->mode == MODE_SYNC
               ? sync_train(setup, work->client, fate_patience(work->fate), &work->saver,
                            &work->progress, error)
               : async_train(setup, work->client, work->fate, &work->progress, error);
}

/* Outside sync mode, trainer 0 goes on logging steps for as long as any other trainer trains. */
static bool await_others(struct work *work, struct error *error)
{
    struct member *member = work->fate->member;
    struct totals *totals = &work->summary.totals;
    *totals = (struct totals){work->meter.pushes, work->meter.bytes_sent,
                              work->meter.bytes_received, 0, 0};
    if (!member) {
        return true;
    }
    member_report_trained(member, totals);
    bool ok = true;
    for (bool done = false; ok && !done;) {
        ok = member_await_totals(member, &done, totals, error);
        for (struct loss step; ok && member_take_step(member, &step);) {
            ok = progress_step(&work->progress, step, error);
        }
    }
    return ok;
}

static bool train(struct work *work, struct error *error)
{
    const struct job *job = work->setup->job;
    struct progress *progress = &work->progress;
    bool ok = progress_init(progress, job, &work->start, fate_patience(work->fate), error) &&
              train_own_share(work, error) && await_others(work, error);
    if (job->mode != MODE_SYNC && !work->resumes) {
        /* A step is logged before it is applied, and the only checkpoint is that of the end. */
        progress->seconds = clock_seconds() - progress->start_s;
        progress->position.epoch = job->epochs;
    }
    work->summary.examples = progress->position.examples;
    work->summary.epoch_examples = progress->epoch_examples;
    work->summary.steps = progress->position.steps;
    work->summary.seconds = progress->seconds;
    struct error later;
    return progress_close(progress, ok ? error : &later) && ok;
}

static bool take_digest(struct work *work, struct error *error)
{
    if (!client_exchange(work->client, &(struct exchange){.digest = &work->summary.digest},
                         error)) {
        return false;
    }
    return !work->summary.digest.non_finite ||
           FAIL(error, STATUS_INVALID, "step %" PRIu64 ": a weight is not finite" DIVERGED,
                work->summary.steps);
}

static bool conclude(struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    const struct patience *patience = fate_patience(work->fate);
    struct summary *summary = &work->summary;
    if (summary->examples == 0 && setup->job->steps != 0) {
        return FAIL(error, STATUS_INVALID, "--train holds no examples");
    }
    log_info("trained on %" PRIu64 " example%s in %.2f s, %.0f examples/s", summary->examples,
             text_plural(summary->examples), summary->seconds, summary_speed(summary));
    if (!take_digest(work, error) || !saver_finish(&work->saver, &work->progress, error)) {
        return false;
    }
    atomic_store(&work->fate->saves_on_stop, false);
    if (setup->test.paths.count > 0 &&
        !evaluate(setup, work->client, patience, &summary->test, error)) {
        return false;
    }
    summary_print(summary);
    return !setup->job->summary || summary_write(summary, setup->job->summary, patience, error);
}

static bool take_part(struct work *work, struct error *error)
{
    const struct job *job = work->setup->job;
    struct member *member = work->fate->member;
    bool leads = job->trainer_id == 0;
    bool late = false;
    if ((setup_loads(work->setup) && !prepare(work, error)) ||
        (member && !member_await_start(member, &work->start.position, &late, error))) {
        return false;
    }
    if (late) {
        log_info("an earlier process finished this share, so this one has nothing left to do");
        return true;
    }
    if ((!work->client && !connect_at_start(work, error)) ||
        (leads && job->checkpoints &&
         !saver_init(&work->saver, work->setup, work->fate, work->client,
                     work->resumes ? &work->start : NULL, error))) {
        return false;
    }
    atomic_store(&work->fate->saves_on_stop, leads && job_saves_on_stop(job));
    return train(work, error) && (!leads || conclude(work, error));
}

bool work_through_job(struct setup *setup, struct fate *fate, struct error *error)
{
    struct work work = {setup, fate, .schema = setup->model.schema};
    if (setup->job->mode == MODE_GEO) {
        work.schema = geo_shared_schema(&work.schema);
    }
    bool ok = take_part(&work, error);
    if (!ok) {
        fate_fail(fate, error); /* so that a save in progress stops waiting */
    }
    saver_close(&work.saver);
    client_destroy(work.client);
    return ok;
}
