#include "trainer/session/finish.h"

#include <inttypes.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "trainer/eval/evaluate.h"
#include "trainer/report/diagnosis.h"
#include "trainer/report/next_steps.h"
#include "trainer/report/report.h"
#include "trainer/report/summary.h"
#include "trainer/session/final_export.h"

static bool check_training(struct session *session, const struct summary *summary,
                           struct error *error)
{
    const struct setup *setup = &session->setup;
    uint64_t first_epoch = summary->epoch_examples
                               ? summary->epoch_examples
                               : summary->examples / (session->log.place.epoch + 1);
    TRY(bad_limit_check(&setup->bad_lines->limit, summary->end->bad_lines, first_epoch, true,
                        error));
    if (summary->end->bad_lines > 0) {
        log_warning("skipped %" PRIu64 " bad line%s", summary->end->bad_lines,
                    text_plural(summary->end->bad_lines));
    }
    if (summary->examples == 0 && setup->job->training.steps != 0) {
        return FAIL(error, STATUS_INVALID, "--train holds no examples");
    }
    log_info("trained on %" PRIu64 " example%s in %.2f s, %.0f examples/s", summary->examples,
             text_plural(summary->examples), summary->end->seconds, summary_speed(summary));
    return true;
}

static bool take_digest(struct session *session, struct summary *summary, struct error *error)
{
    TRY(client_exchange(session->client, &(struct exchange){.digest = &summary->digest}, error));
    if (summary->digest.non_finite) {
        return FAIL(error, STATUS_INVALID, "step %" PRIu64 ": a weight is not finite" DIVERGED,
                    summary->steps);
    }
    return true;
}

/* The last checkpoint holds the last weights, so that the job can be given more epochs. */
static bool turn_to_best(struct session *session, struct summary *summary, struct error *error)
{
    const struct validation *validation = summary->validation;
    const struct evaluation *best = &validation->best;
    if (!validation->best_id || best->trained_examples == session->end.examples) {
        return true;
    }
    log_info("going back to the best model, of step %" PRIu64, best->step);
    summary->steps = best->step;
    summary->examples = best->trained_examples;
    summary->dev = best->quality;
    background_save_wait(&session->publisher.publication);
    TRY(validator_begin_recall(&session->validator, error));
    TRY(saver_recall_best(&session->saver, session->client, validation->best_id, error));
    return take_digest(session, summary, error);
}

static bool test(struct session *session, struct model_metrics *metrics, struct summary *summary,
                 struct error *error)
{
    const struct setup *setup = &session->setup;
    if (setup->test.paths.count == 0) {
        return true;
    }
    TRY(evaluate_share(setup, &setup->test, (struct shard){0, 1}, session->client,
                       job_control_deadline(&session->control), metrics, error));
    TRY(evaluate_conclude(&setup->bad_lines->limit, "--test", metrics, &summary->test, error));
    TRY(saver_note_test(&session->saver, summary->test, error));
    return training_log_quality(&session->log, "test", summary->steps, &summary->test, error);
}

/* With no --test, the curves of the final model are drawn from --dev. */
static bool write_curves(struct session *session, struct model_metrics *metrics,
                         const struct summary *summary, struct error *error)
{
    const struct setup *setup = &session->setup;
    const struct job *job = setup->job;
    const struct deadline *deadline = job_control_deadline(&session->control);
    if (!job->reporting.report && !job->reporting.curves) {
        return true;
    }
    if (setup->test.paths.count == 0 && setup->dev.paths.count > 0) {
        TRY(evaluate_share(setup, &setup->dev, (struct shard){0, 1}, session->client, deadline,
                           metrics, error));
        TRY(model_metrics_quality(metrics, &(struct quality){0}, error));
    }
    struct report_run run = {job->cluster.job_name,
                             .figures = summary_with_curves(summary, &session->log.curve, metrics)};
    struct report report = {"sounder run", session->options, &run, .run_count = 1};
    bool ok = !job->reporting.report || report_write(&report, deadline, error);
    if (ok && job->reporting.curves) {
        ok = json_write_file(json_incref(run.figures), job->reporting.curves, deadline, error);
    }
    json_decref(run.figures);
    return ok;
}

/* With --early-stop, that may be an earlier one than the last. */
static bool publish_final_model(struct session *session, const struct summary *summary,
                                struct error *error)
{
    struct position cut = session->end;
    if (summary->examples != summary->end->examples) {
        cut.steps = summary->steps;
        cut.examples = summary->examples;
    }
    return publisher_finish(&session->publisher, &cut, error);
}

static bool test_and_report(struct session *session, struct model_metrics *metrics,
                            struct summary *summary, struct error *error)
{
    const struct job *job = session->setup.job;
    TRY(turn_to_best(session, summary, error));
    TRY(test(session, metrics, summary, error));
    summary_print(summary);
    diagnosis_warn(summary, &session->log.curve, &session->setup.model, job);
    if (job->reporting.summary) {
        TRY(json_write_file(summary_json(summary), job->reporting.summary,
                            job_control_deadline(&session->control), error));
    }
    TRY(write_curves(session, metrics, summary, error));
    TRY(evaluate_pass_gates(&job->evaluation, &summary->test.main.figures, error));
    TRY(!job->saving.export || final_export_write(session, summary->steps, error));
    return publish_final_model(session, summary, error);
}

bool finish_job(struct session *session, struct error *error)
{
    const struct position *position = &session->log.position;
    const struct validation *validation = &session->validator.state;
    TRY(training_log_update_progressive(&session->log, error));
    struct summary summary = {.examples = position->examples,
                              .steps = position->steps,
                              .epoch_examples = session->log.epoch_examples,
                              .totals = job_control_totals(&session->control, &position->totals),
                              .validation = validation,
                              .stopped_early = session->validator.stops,
                              .dev = validation->latest.quality,
                              .progressive = session->log.progressive,
                              .end = position};
    TRY(check_training(session, &summary, error));
    TRY(take_digest(session, &summary, error));
    if (!session->validator.recalls) {
        TRY(saver_finish(&session->saver, &session->end, error));
    }
    atomic_store(&session->control.saves_on_stop, false);

    struct model_metrics metrics = {.model = &session->setup.model};
    bool ok = test_and_report(session, &metrics, &summary, error);
    model_metrics_close(&metrics);
    /* A parent says it itself, after its children's last lines, if the model is of any use. */
    if (ok && session->setup.job->launch.parent_pid == 0) {
        next_steps_log(session->options);
    }
    return ok;
}
