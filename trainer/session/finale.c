#include "trainer/session/finale.h"

#include <inttypes.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "trainer/eval/evaluate.h"
#include "trainer/report/report.h"
#include "trainer/report/summary.h"

static bool check_training(const struct finale *finale, const struct summary *summary,
                           struct error *error)
{
    const struct setup *setup = finale->setup;
    uint64_t first_epoch = summary->epoch_examples
                               ? summary->epoch_examples
                               : summary->examples / (finale->progress->place.epoch + 1);
    if (!bad_limit_check(&setup->bad_lines->limit, summary->bad_lines, first_epoch, true, error)) {
        return false;
    }
    if (summary->bad_lines > 0) {
        log_warning("skipped %" PRIu64 " bad line%s", summary->bad_lines,
                    text_plural(summary->bad_lines));
    }
    if (summary->examples == 0 && setup->job->steps != 0) {
        return FAIL(error, STATUS_INVALID, "--train holds no examples");
    }
    log_info("trained on %" PRIu64 " example%s in %.2f s, %.0f examples/s", summary->examples,
             text_plural(summary->examples), summary->seconds, summary->examples_per_s);
    return true;
}

static bool take_digest(const struct finale *finale, struct summary *summary, struct error *error)
{
    return client_exchange(finale->client, &(struct exchange){.digest = &summary->digest}, error) &&
           (!summary->digest.non_finite ||
            FAIL(error, STATUS_INVALID, "step %" PRIu64 ": a weight is not finite" DIVERGED,
                 summary->steps));
}

/* The last checkpoint holds the last weights, so that the job can be given more epochs. */
static bool turn_to_best(const struct finale *finale, struct summary *summary, struct error *error)
{
    const struct validation *validation = summary->validation;
    const struct evaluation *best = &validation->best;
    if (!validation->best_id || best->trained_examples == finale->end->examples) {
        return true;
    }
    log_info("going back to the best model, of step %" PRIu64, best->step);
    summary->steps = best->step;
    summary->examples = best->trained_examples;
    summary->dev = best->quality;
    return validator_begin_recall(finale->validator, error) &&
           saver_recall_best(finale->saver, finale->client, validation->best_id, error) &&
           take_digest(finale, summary, error);
}

static bool test(const struct finale *finale, struct metrics *metrics, struct summary *summary,
                 struct error *error)
{
    const struct setup *setup = finale->setup;
    return setup->test.paths.count == 0 ||
           (evaluate_share(setup, &setup->test, (struct shard){0, 1}, finale->client,
                           fate_patience(finale->fate), metrics, error) &&
            evaluate_conclude(setup, &setup->test, metrics, &summary->test, error) &&
            saver_note_test(finale->saver, summary->test, error) &&
            progress_note_quality(finale->progress, "test", summary->steps, &summary->test, error));
}

/* With no --test, the curves of the final model are drawn from --dev. */
static bool write_curves(const struct finale *finale, struct metrics *metrics,
                         const struct summary *summary, struct error *error)
{
    const struct setup *setup = finale->setup;
    const struct job *job = setup->job;
    const struct patience *patience = fate_patience(finale->fate);
    if (!job->report && !job->curves) {
        return true;
    }
    if (setup->test.paths.count == 0 && setup->dev.paths.count > 0 &&
        (!evaluate_share(setup, &setup->dev, (struct shard){0, 1}, finale->client, patience,
                         metrics, error) ||
         !metrics_quality(metrics, &(struct quality){0}, error))) {
        return false;
    }
    struct report_run run = {job->job_name,
                             summary_with_curves(summary, &finale->progress->curve, metrics)};
    bool ok =
        (!job->report ||
         report_write(&(struct report){"sounder run", finale->options, &run, 1, NULL}, patience,
                      error)) &&
        (!job->curves || json_write_file(json_incref(run.figures), job->curves, patience, error));
    json_decref(run.figures);
    return ok;
}

/* A figure that is undefined passes no gate. */
static bool pass_gates(const struct job *job, const struct quality *test, struct error *error)
{
    if (job->min_auc > 0 && !(test->auc >= job->min_auc)) {
        return FAIL(error, STATUS_REFUSED,
                    "the model is rejected: its test AUC is %.6g, and --min-auc is %g", test->auc,
                    job->min_auc);
    }
    bool low = job->min_calibration > 0 && !(test->calibration >= job->min_calibration);
    bool high = job->max_calibration > 0 && !(test->calibration <= job->max_calibration);
    return !(low || high) ||
           FAIL(error, STATUS_REFUSED,
                "the model is rejected: its calibration is %.6g, and --%s-calibration is %g",
                test->calibration, low ? "min" : "max",
                low ? job->min_calibration : job->max_calibration);
}

bool finale_perform(const struct finale *finale, struct error *error)
{
    const struct job *job = finale->setup->job;
    const struct position *position = &finale->progress->position;
    const struct validation *validation = &finale->validator->state;
    if (!progress_judge(finale->progress, error)) {
        return false;
    }
    struct summary summary = {position->examples,
                              finale->progress->epoch_examples,
                              position->steps,
                              position->bad_lines,
                              position->seconds,
                              position->seconds > 0 ? (double)position->examples / position->seconds
                                                    : 0,
                              .totals = fate_totals(finale->fate, &position->totals),
                              .validation = validation,
                              .stopped_early = finale->validator->stops,
                              .dev = validation_latest(validation).quality,
                              .progressive = finale->progress->progressive,
                              .end = position};
    if (!check_training(finale, &summary, error) || !take_digest(finale, &summary, error) ||
        (!finale->validator->recalls &&
         !saver_finish(finale->saver, finale->progress, finale->end, error))) {
        return false;
    }
    atomic_store(&finale->fate->saves_on_stop, false);
    struct metrics metrics = {0};
    bool ok = turn_to_best(finale, &summary, error) && test(finale, &metrics, &summary, error);
    if (ok) {
        summary_print(&summary);
    }
    ok = ok &&
         (!job->summary || json_write_file(summary_json(&summary), job->summary,
                                           fate_patience(finale->fate), error)) &&
         write_curves(finale, &metrics, &summary, error) && pass_gates(job, &summary.test, error);
    metrics_close(&metrics);
    return ok;
}
