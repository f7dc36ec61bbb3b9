#include "trainer/run/work.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "trainer/comm/geo.h"
#include "trainer/run/async.h"
#include "trainer/run/evaluate.h"
#include "trainer/run/summary.h"
#include "trainer/run/sync.h"

struct work {
    const struct setup *setup;
    struct fate *fate;
    struct schema schema; /* as the servers know it */
    struct meter meter;
    struct client *client;
    struct progress progress;
    struct summary summary;
};

static bool train_own_share(struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    if (setup->slices.begin == setup->slices.end || setup->job->steps == 0) {
        return true;
    }
    return setup->job->mode == MODE_SYNC
               ? sync_train(setup, work->client, fate_patience(work->fate), &work->progress, error)
               : async_train(setup, work->client, work->fate, &work->progress, error);
}

/* Outside sync mode, trainer 0 goes on logging steps for as long as any other trainer trains. */
static bool await_others(struct work *work, struct error *error)
{
    struct member *member = work->fate->member;
    struct totals *totals = &work->summary.totals;
    *totals =
        (struct totals){work->meter.pushes, work->meter.bytes_sent, work->meter.bytes_received, 0};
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
    bool ok = progress_init(progress, job, fate_patience(work->fate), error) &&
              train_own_share(work, error) && await_others(work, error);
    work->summary.examples = progress->examples;
    work->summary.epoch_examples = progress->epoch_examples;
    work->summary.steps = progress->steps;
    /* A sync step is logged once it is applied; an async one may still be on its way. */
    work->summary.seconds =
        job->mode == MODE_SYNC ? progress->seconds : clock_seconds() - progress->start_s;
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
    if (!take_digest(work, error) ||
        (setup->test.paths.count > 0 &&
         !evaluate(setup, work->client, patience, &summary->test, error))) {
        return false;
    }
    summary_print(summary);
    return !setup->job->summary || summary_write(summary, setup->job->summary, patience, error);
}

/* If the job has started, an earlier process with this id has loaded the weights already. */
static bool load_weights(struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    struct member *member = work->fate->member;
    bool started = false;
    if ((member && !member_await_admission(member, &started, error)) ||
        (!started && !init_params_load(&setup->init_params, &work->schema, work->client, error))) {
        return false;
    }
    work->meter = (struct meter){0};
    if (member) {
        member_report_loaded(member);
    }
    return true;
}

static bool take_part(struct work *work, struct error *error)
{
    bool leads = work->setup->job->trainer_id == 0;
    bool late = false;
    if ((setup_loads(work->setup) && !load_weights(work, error)) ||
        (work->fate->member && !member_await_start(work->fate->member, &late, error))) {
        return false;
    }
    if (late && !leads) {
        log_info("an earlier process finished this share, so this one has nothing left to do");
        return true;
    }
    return train(work, error) && (!leads || conclude(work, error));
}

bool work_through_job(const struct setup *setup, struct fate *fate, struct error *error)
{
    const struct job *job = setup->job;
    struct work work = {setup, fate, .schema = setup->model.schema};
    if (job->mode == MODE_GEO) {
        work.schema = geo_shared_schema(&work.schema);
    }
    work.client = fate->member ? client_create_remote(job, &work.schema, fate_patience(fate),
                                                      &work.meter, error)
                               : client_create_local(&work.schema, &work.meter, error);
    bool ok = work.client && take_part(&work, error);
    client_destroy(work.client);
    return ok;
}
