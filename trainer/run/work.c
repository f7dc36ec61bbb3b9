#include "trainer/run/work.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "trainer/run/evaluate.h"
#include "trainer/run/summary.h"
#include "trainer/run/sync.h"

struct work {
    const struct setup *setup;
    struct member *member;
    const struct patience *patience;
    struct client *client;
    uint64_t rounds;
    struct summary summary;
};

static bool train(struct work *work, struct error *error)
{
    struct progress progress;
    bool ok =
        progress_init(&progress, work->setup->job, error) &&
        sync_train(work->setup, work->client, work->patience, &progress, &work->rounds, error);
    struct error later;
    ok = progress_close(&progress, ok ? error : &later) && ok;
    work->summary = (struct summary){.examples = progress.examples,
                                     .steps = progress.steps,
                                     .seconds = progress.seconds,
                                     .traffic = work->client->traffic};
    return ok &&
           (!work->member || member_finish_training(work->member, &work->summary.traffic, error));
}

static bool take_digest(struct work *work, struct error *error)
{
    struct exchange exchange = {.round = work->rounds, .digest = &work->summary.digest};
    if (!work->client->exchange(work->client, &exchange, error)) {
        return false;
    }
    return !work->summary.digest.non_finite ||
           FAIL(error, STATUS_INVALID,
                "step %" PRIu64 ": a weight is not finite, so training has diverged; try a lower "
                "--lr or --sparse-lr",
                work->summary.steps);
}

static bool conclude(struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    struct summary *summary = &work->summary;
    log_info("trained on %" PRIu64 " example%s in %.2f s, %.0f examples/s", summary->examples,
             text_plural(summary->examples), summary->seconds, summary_speed(summary));
    if (!take_digest(work, error) ||
        (setup->test.paths.count > 0 &&
         !evaluate(setup, work->client, work->patience, work->rounds, &summary->test, error))) {
        return false;
    }
    summary_print(summary);
    return !setup->job->summary || summary_write(summary, setup->job->summary, error);
}

bool work_through_job(const struct setup *setup, struct member *member,
                      const struct patience *patience, struct error *error)
{
    if (member && !member_await_start(member, error)) {
        return false;
    }
    const struct schema *schema = &setup->model.schema;
    struct work work = {setup, member, patience,
                        .client = member ? client_create_remote(setup->job, schema, patience, error)
                                         : client_create_local(schema, error)};
    if (!work.client) {
        return false;
    }
    bool ok = train(&work, error) && (setup->job->trainer_id != 0 || conclude(&work, error));
    work.client->destroy(work.client);
    return ok;
}
