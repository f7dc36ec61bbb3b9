#include "trainer/session/finish.h"

#include <inttypes.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "trainer/eval/evaluate.h"
#include "trainer/report/report.h"
#include "trainer/report/summary.h"

static bool check_training(const struct finish *finish, const struct summary *summary,
                           struct error *error)
{
    const struct setup *setup = finish->setup;
    uint64_t first_epoch = summary->epoch_examples
                               ? summary->epoch_examples
                               : summary->examples / (finish->log->place.epoch + 1);
    TRY(bad_limit_check(&setup->bad_lines->limit, summary->bad_lines, first_epoch, true, error));
    if (summary->bad_lines > 0) {
        log_warning("skipped %" PRIu64 " bad line%s", summary->bad_lines,
                    text_plural(summary->bad_lines));
    }
    if (summary->examples == 0 && setup->job->training.steps != 0) {
        return FAIL(error, STATUS_INVALID, "--train holds no examples");
    }
    log_info("trained on %" PRIu64 " example%s in %.2f s, %.0f examples/s", summary->examples,
             text_plural(summary->examples), summary->seconds, summary->examples_per_s);
    return true;
}

static bool take_digest(const struct finish *finish, struct summary *summary, struct error *error)
{
    TRY(client_exchange(finish->client, &(struct exchange){.digest = &summary->digest}, error));
    if (summary->digest.non_finite) {
        return FAIL(error, STATUS_INVALID, "step %" PRIu64 ": a weight is not finite" DIVERGED,
                    summary->steps);
    }
    return true;
}

/* The last checkpoint holds the last weights, so that the job can be given more epochs. */
static bool turn_to_best(const struct finish *finish, struct summary *summary, struct error *error)
{
    const struct validation *validation = summary->validation;
    const struct evaluation *best = &validation->best;
    if (!validation->best_id || best->trained_examples == finish->end->examples) {
        return true;
    }
    log_info("going back to the best model, of step %" PRIu64, best->step);
    summary->steps = best->step;
    summary->examples = best->trained_examples;
    summary->dev = best->quality;
    TRY(validator_begin_recall(finish->validator, error));
    TRY(saver_recall_best(finish->saver, finish->client, validation->best_id, error));
    return take_digest(finish, summary, error);
}

static bool test(const struct finish *finish, struct metrics *metrics, struct summary *summary,
                 struct error *error)
{
    const struct setup *setup = finish->setup;
    if (setup->test.paths.count != 0) {
        TRY(evaluate_share(setup, &setup->test, (struct shard){0, 1}, finish->client,
                           job_control_deadline(finish->control), metrics, error));
        TRY(evaluate_conclude(setup, &setup->test, metrics, &summary->test, error));
        TRY(saver_note_test(finish->saver, summary->test, error));
        TRY(training_log_quality(finish->log, "test", summary->steps, &summary->test, error));
    }
    return true;
}

/* With no --test, the curves of the final model are drawn from --dev. */
static bool write_curves(const struct finish *finish, struct metrics *metrics,
                         const struct summary *summary, struct error *error)
{
    const struct setup *setup = finish->setup;
    const struct job *job = setup->job;
    const struct deadline *deadline = job_control_deadline(finish->control);
    if (!job->reporting.report && !job->reporting.curves) {
        return true;
    }
    if (setup->test.paths.count == 0 && setup->dev.paths.count > 0 &&
        (!evaluate_share(setup, &setup->dev, (struct shard){0, 1}, finish->client, deadline,
                         metrics, error) ||
         !metrics_quality(metrics, &(struct quality){0}, error))) {
        return false;
    }
    struct report_run run = {job->cluster.job_name,
                             summary_with_curves(summary, &finish->log->curve, metrics)};
    bool ok = (!job->reporting.report ||
               report_write(&(struct report){"sounder run", finish->options, &run, 1, NULL},
                            deadline, error)) &&
              (!job->reporting.curves ||
               json_write_file(json_incref(run.figures), job->reporting.curves, deadline, error));
    json_decref(run.figures);
    return ok;
}

/* A figure that is undefined passes no gate. */
static bool pass_gates(const struct job *job, const struct quality *test, struct error *error)
{
    if (job->evaluation.min_auc > 0 && !(test->auc >= job->evaluation.min_auc)) {
        return FAIL(error, STATUS_REFUSED,
                    "the model is rejected: its test AUC is %.6g, and --min-auc is %g", test->auc,
                    job->evaluation.min_auc);
    }
    bool low = job->evaluation.min_calibration > 0 &&
               !(test->calibration >= job->evaluation.min_calibration);
    bool high = job->evaluation.max_calibration > 0 &&
                !(test->calibration <= job->evaluation.max_calibration);
    if (low || high) {
        return FAIL(error, STATUS_REFUSED,
                    "the model is rejected: its calibration is %.6g, and --%s-calibration is %g",
                    test->calibration, low ? "min" : "max",
                    low ? job->evaluation.min_calibration : job->evaluation.max_calibration);
    }
    return true;
}

bool finish_job(const struct finish *finish, struct error *error)
{
    const struct job *job = finish->setup->job;
    const struct position *position = &finish->log->position;
    const struct validation *validation = &finish->validator->state;
    TRY(training_log_update_progressive(finish->log, error));
    struct summary summary = {position->examples,
                              finish->log->epoch_examples,
                              position->steps,
                              position->bad_lines,
                              position->seconds,
                              position->seconds > 0 ? (double)position->examples / position->seconds
                                                    : 0,
                              .totals = job_control_totals(finish->control, &position->totals),
                              .validation = validation,
                              .stopped_early = finish->validator->stops,
                              .dev = validation_latest(validation).quality,
                              .progressive = finish->log->progressive,
                              .end = position};
    TRY(check_training(finish, &summary, error));
    TRY(take_digest(finish, &summary, error));
    if (!finish->validator->recalls) {
        TRY(saver_finish(finish->saver, finish->log, finish->end, error));
    }
    atomic_store(&finish->control->saves_on_stop, false);
    struct metrics metrics = {0};
    bool ok = turn_to_best(finish, &summary, error) && test(finish, &metrics, &summary, error);
    if (ok) {
        summary_print(&summary);
    }
    ok = ok &&
         (!job->reporting.summary ||
          json_write_file(summary_json(&summary), job->reporting.summary,
                          job_control_deadline(finish->control), error)) &&
         write_curves(finish, &metrics, &summary, error) && pass_gates(job, &summary.test, error);
    metrics_close(&metrics);
    return ok;
}
