#include "trainer/session/intake.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/data/features/layout_text.h"
#include "common/data/features/statistics.h"
#include "common/data/features/survey.h"
#include "trainer/session/column_change.h"

bool intake_survey(struct intake *intake, struct setup *setup, const struct patience *patience,
                   struct error *error)
{
    const struct job *job = setup->job;
    const struct data_files *files = setup->train.paths.count ? &setup->train
                                     : setup->dev.paths.count ? &setup->dev
                                                              : &setup->test;
    size_t file = 0;
    bool ok =
        survey_files(&setup->layout, job, files, FOR_TRAINING, patience, &file, error) &&
        model_init(&setup->model, job, &setup->layout, error) &&
        (!job->init_params || init_params_open(&intake->init_params, job->init_params, error));
    intake->has_data = file < files->paths.count;
    return ok;
}

void intake_close(struct intake *intake)
{
    init_params_close(&intake->init_params);
}

static bool match_saved(const struct intake *intake, const struct setup *setup, const char *text,
                        struct error *error)
{
    struct layout saved = {0};
    bool ok = layout_parse(&saved, text, error) &&
              (!intake->has_data || layout_match(&saved, &setup->layout, error));
    layout_close(&saved);
    return ok;
}

/* A model that is not trained on keeps its correction for sampled negatives. */
static double negative_share_after(const struct layout *saved, const struct setup *setup)
{
    double share = setup->layout.negative_share;
    if (saved->negative_share == share || (setup->job->steps == 0 && share == 1)) {
        return saved->negative_share;
    }
    log_warning("the starting weights were trained on %g of the negatives, and this job has %g; "
                "the model is miscalibrated until it has adapted",
                saved->negative_share, share);
    return share;
}

static const char *adapt_saved(const char *text, const struct setup *setup, struct error *error)
{
    struct layout saved = {0};
    const char *adapted = NULL;
    if (layout_parse(&saved, text, error)) {
        saved.negative_share = negative_share_after(&saved, setup);
        adapted = layout_format(&saved, error);
    }
    layout_close(&saved);
    return adapted;
}

static const char *change_columns(const char *text, struct setup *setup,
                                  const struct patience *patience, struct error *error)
{
    struct layout saved = {0};
    bool ok =
        layout_parse(&saved, text, error) &&
        statistics_gather(&setup->layout, &setup->train, setup->job->buckets, patience, error) &&
        column_change_merge(&setup->layout, &saved, &setup->model, error);
    if (ok) {
        setup->layout.negative_share = negative_share_after(&saved, setup);
    }
    layout_close(&saved);
    return ok ? layout_format(&setup->layout, error) : NULL;
}

static const char *continue_layout(struct intake *intake, struct setup *setup,
                                   const struct patience *patience, struct error *error)
{
    if (match_saved(intake, setup, intake->continued, error)) {
        return adapt_saved(intake->continued, setup, error);
    }
    if (setup->job->change_columns) {
        return change_columns(intake->continued, setup, patience, error);
    }
    error_prefix(error, "cannot continue %s without --change-columns", setup->job->continue_from);
    return NULL;
}

/* An added column's rows count from their initial values, so those must stay. */
static bool check_initial_rows(const struct init_params *params, const struct setup *setup,
                               struct error *error)
{
    static const char *const NAMES[] = {"--seed", "--embedding-scale", NULL};
    struct terms terms;
    terms_of_job(&terms, setup->job);
    return !params->layout || setup->layout.changes == 0 ||
           terms_match(&params->terms, &terms, NAMES, error) ||
           FAIL_WITHIN(error, "%s has changed its columns, which ties it to its initial rows",
                       setup->job->init_params);
}

static const char *choose_layout(struct intake *intake, struct setup *setup,
                                 const struct patience *patience, struct error *error)
{
    const struct job *job = setup->job;
    const char *saved = intake->init_params.layout;
    setup->layout.negative_share = job->negative_sample_rate * job->upstream_sample_rate;
    if (intake->continued) {
        return continue_layout(intake, setup, patience, error);
    }
    if (saved && match_saved(intake, setup, saved, error)) {
        return adapt_saved(saved, setup, error);
    }
    if (saved) {
        log_warning("--init-params was trained on other columns: %s", error->message);
    }
    return statistics_gather(&setup->layout, &setup->train, job->buckets, patience, error)
               ? layout_format(&setup->layout, error)
               : NULL;
}

static void describe(const struct setup *setup)
{
    const struct job *job = setup->job;
    const struct layout *layout = &setup->layout;
    const struct column *label = layout_find_role(layout, ROLE_LABEL);
    size_t slots = layout->slots[0] + layout->slots[1];
    log_info("%s data: %zu slot%s of ids and %zu number%s%s%s", layout->format->name, slots,
             text_plural(slots), layout->raw_numbers, text_plural(layout->raw_numbers),
             label ? ", to predict " : "", label ? label->name : "");
    log_info("model %s: %zu dense weights with %s at %g, rows with %s at %g", job->model,
             schema_dense_count(&setup->model.schema), job->optimizer, job->lr,
             job->sparse_optimizer, job->sparse_lr);
}

/* With --split none, trainer 0's data stands for everyone's. */
static bool count_steps(struct setup *setup, struct position *start,
                        const struct patience *patience, struct error *error)
{
    const struct job *job = setup->job;
    if (!job_needs_total_steps(job) || start->total_steps) {
        return true;
    }
    if (setup->train.pipe || job->steps == 0) {
        start->total_steps = job->steps;
        return true;
    }
    struct data_plan plan = setup_training_plan(setup, start);
    bool shared = job->split != SPLIT_NONE;
    plan.own = shared ? (struct range){0, job->slices} : plan.own;
    struct census census;
    if (!dealer_count(plan, job->steps, patience, &census, error)) {
        return false;
    }
    uint64_t per_epoch =
        job->mode == MODE_SYNC ? census.rounds : howmany(census.hands, shared ? job->trainers : 1);
    start->total_steps =
        (uint64_t)MIN((double)per_epoch * (double)job->epochs, MIN((double)job->steps, 1e18));
    log_info("the schedule spans %" PRIu64 " step%s", start->total_steps,
             text_plural(start->total_steps));
    return true;
}

bool intake_settle(struct intake *intake, struct setup *setup, struct manifest *start, bool resumes,
                   const struct patience *patience, struct error *error)
{
    const struct job *job = setup->job;
    const char **text = &start->position.layout;
    if (*text && !match_saved(intake, setup, *text, error)) {
        return FAIL_WITHIN(error, "checkpoint %" PRIu64 " in %s is of another job", start->number,
                           job->checkpoints);
    }
    *text = *text ? *text : choose_layout(intake, setup, patience, error);
    struct scanner tests = {&setup->test, &setup->layout, patience, FOR_TESTING,
                            .tolerant = bad_lines_are_allowed(setup->bad_lines)};
    struct scanner devs = tests;
    devs.files = &setup->dev;
    if (start->position.slices) {
        setup_set_slices(setup, start->position.slices);
    }
    if (!*text || !setup_adopt_layout(setup, *text, error) || !scanner_try_files(tests, error) ||
        !scanner_try_files(devs, error) || !count_steps(setup, &start->position, patience, error)) {
        return false;
    }
    describe(setup);
    return resumes || ((!job->bad_lines_file ||
                        output_replace(job->bad_lines_file, span_of(""), patience, error)) &&
                       (!job->init_params ||
                        (check_initial_rows(&intake->init_params, setup, error) &&
                         init_params_match(&intake->init_params, &setup->model.schema, error))));
}
