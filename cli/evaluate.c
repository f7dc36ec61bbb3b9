/* sounder evaluate: one pass over --test feeds the model's metrics, its segments, the comparison
 * with --against, and the sample that --importance then shuffles. Threads parse and score the
 * batches; this one takes them in the file's order, so no figure depends on the threads. */
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/evaluate_against.h"
#include "cli/evaluate_model.h"
#include "cli/evaluate_print.h"
#include "cli/kept_columns.h"
#include "cli/scored_input.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/model/backend/device.h"
#include "trainer/eval/evaluate.h"
#include "trainer/eval/importance.h"
#include "trainer/eval/segments.h"
#include "trainer/report/report.h"
#include "trainer/report/summary.h"
#include "trainer/session/option_checks.h"

enum {
    REDRAW_GAP_MS = 200,
    LOG_GAP_MS = 10000,
};

/* Of one stage of the work. */
struct progress {
    char done[64];
    uint64_t start_ms;
    uint64_t shown_ms;
};

struct judgement {
    const struct options *options;
    const struct job *job;
    struct deadline deadline;
    struct data_files files;
    struct evaluated_model model;
    struct evaluated_model other; /* of --against */
    struct against against;
    struct segmentation *segments;
    struct example_sample sample;
    json_t *summary;
};

static struct progress progress_begin(void)
{
    return (struct progress){.start_ms = clock_ms(), clock_ms()};
}

/* `share` is 0 if it is unknown. */
static void show_progress(void *context, double share)
{
    struct progress *progress = context;
    uint64_t now_ms = clock_ms();
    if (now_ms - progress->shown_ms < REDRAW_GAP_MS) {
        return;
    }
    unsigned columns = log_terminal_columns();
    if (!columns && now_ms - progress->shown_ms < LOG_GAP_MS) {
        return;
    }
    progress->shown_ms = now_ms;
    char line[128];
    text_format(line, sizeof line, "%s", progress->done);
    if (share > 0 && share < 1) {
        text_append(line, sizeof line, ", %.0f%% done, %.0f s left", 100 * share,
                    (double)(now_ms - progress->start_ms) / 1000 * (1 - share) / share);
    }
    if (columns) {
        line[MIN(columns, sizeof line) - 1] = '\0';
        log_draw(line);
    } else {
        log_info("%s", line);
    }
}

/* ---- Before any example is read ---- */

static bool check_outputs(const struct judgement *judgement, struct error *error)
{
    enum {
        INPUTS = 3
    };
    const struct job *job = judgement->job;
    const char *files[][2] = {{"--config", job->config},
                              {"--from", job->tool.from},
                              {"--against", job->tool.against},
                              {"--summary", job->reporting.summary},
                              {"--report", job->reporting.report},
                              {"--curves", job->reporting.curves},
                              {"--bad-lines-file", job->data.bad_lines_file}};
    for (size_t i = INPUTS; i < COUNT_OF(files); i++) {
        bool is_data = files[i][1] && files_include(&judgement->files, files[i][1]);
        TRY(option_checks_output(files, i, is_data, error));
    }
    return true;
}

static bool find_files(struct judgement *judgement, struct error *error)
{
    const struct job *job = judgement->job;
    struct data_files *files = &judgement->files;
    if (!files_find(files, &job->data.test, job->data.pipe_command, error)) {
        return FAIL_WITHIN(error, "--test");
    }
    if (files->paths.count == 0) {
        return FAIL(error, STATUS_INVALID, "--test is needed: the labelled examples to judge by");
    }
    if (files->pipe && job->tool.against) {
        return FAIL(error, STATUS_INVALID,
                    "%s can be read only once, and with --against each model reads --test; save it "
                    "as a file",
                    files_display_name(files->pipe));
    }
    return check_outputs(judgement, error);
}

static bool choose_columns(struct judgement *judgement, struct error *error)
{
    const struct job *job = judgement->job;
    struct saved_model *saved = &judgement->model.saved;
    struct feature_schema *features = &saved->features;
    TRY(kept_columns_choose(features, "--by", job->tool.by, &judgement->files, &judgement->deadline,
                            error));
    if (features->kept.count > 1) {
        return FAIL(error, STATUS_INVALID, "--by takes one column, and %s names %zu",
                    span_quote(span_of(job->tool.by)).text, features->kept.count);
    }
    if (features->kept.count == 1) {
        judgement->segments = segments_create(&saved->model, error);
        TRY(judgement->segments);
    }
    features->keeps_crossed = job->tool.importance;
    judgement->sample = (struct example_sample){features, .seed = job->model.seed};
    const char *group_by = job->evaluation.group_by;
    return feature_schema_group_by(
        features, group_by ? group_by : saved->options.job.evaluation.group_by, error);
}

static bool open_other(struct judgement *judgement, struct error *error)
{
    const struct job *job = judgement->job;
    bool has_gate = options_given(judgement->options, "max-auc-drop");
    if (!job->tool.against) {
        return !has_gate || FAIL(error, STATUS_INVALID,
                                 "--max-auc-drop needs --against: the model to compare with");
    }
    struct evaluated_model *other = &judgement->other;
    if (!evaluated_model_open(other, job->tool.against, job, error)) {
        return FAIL_WITHIN(error, "--against");
    }
    against_init(&judgement->against, &judgement->model.saved.model, &other->saved.model,
                 job->model.seed);
    if (has_gate && !judgement->against.heads[0]) {
        return FAIL(error, STATUS_INVALID, "--max-auc-drop needs a binary head in both models");
    }
    return bad_limit_parse(&other->bad_lines.limit, job->data.max_bad_lines, error);
}

static bool start(struct judgement *judgement, struct error *error)
{
    const struct job *job = judgement->job;
    struct evaluated_model *model = &judgement->model;
    const struct data_files *files = &judgement->files;
    const struct deadline *deadline = &judgement->deadline;
    TRY(evaluated_model_open(model, job->tool.from, job, error));
    TRY(evaluate_check_options(&job->evaluation, &model->saved.model, error));
    TRY(find_files(judgement, error));
    TRY(choose_columns(judgement, error));
    TRY(open_other(judgement, error));
    TRY(scored_input_open_bad_lines(&model->bad_lines, job, files, deadline, error));
    TRY(simd_select(job->training.cpu_level, error));
    TRY(device_select((enum device)job->training.device, job->cluster.trainer_id, error));
    size_t threads = scored_input_threads(judgement->options);
    TRY(evaluated_model_start(model, files, threads, deadline, error));
    return !job->tool.against ||
           evaluated_model_start(&judgement->other, files, threads, deadline, error) ||
           FAIL_WITHIN(error, "--against");
}

/* ---- Measuring ---- */

static bool read_examples(struct judgement *judgement, struct error *error)
{
    const struct tool_settings *tool = &judgement->job->tool;
    struct progress progress = progress_begin();
    for (;;) {
        const struct batch *batches[2] = {NULL};
        TRY(evaluated_model_next(&judgement->model, &batches[0], error));
        if (tool->against && !evaluated_model_next(&judgement->other, &batches[1], error)) {
            return FAIL_WITHIN(error, "--against");
        }
        TRY(!tool->against || against_add(&judgement->against, batches, error));
        if (!batches[0]) {
            return true;
        }
        TRY(!judgement->segments || segments_add(judgement->segments, batches[0], error));
        TRY(!tool->importance || example_sample_add(&judgement->sample, batches[0], error));
        text_format(progress.done, sizeof progress.done, "%" PRIu64 " examples",
                    judgement->model.metrics.examples);
        show_progress(&progress, batches[0]->place.progress);
    }
}

static bool conclude_other(struct judgement *judgement, struct error *error)
{
    if (!evaluated_model_conclude(&judgement->other, error)) {
        return FAIL_WITHIN(error, "--against");
    }
    json_t *object = json_pack("{so}", "test", quality_to_json(&judgement->other.quality));
    json_object_set_new(judgement->summary, "against", object);
    return against_conclude(&judgement->against, object, error);
}

static bool conclude_segments(struct judgement *judgement, struct error *error)
{
    const struct feature_schema *features = &judgement->model.saved.features;
    json_t *segments = segments_json(judgement->segments, error);
    TRY(segments);
    json_object_set_new(judgement->summary, "by",
                        json_string(features->columns.items[features->kept.items[0]].name));
    json_object_set_new(judgement->summary, "segments", segments);
    return true;
}

static bool shuffle_columns(struct judgement *judgement, struct error *error)
{
    struct evaluated_model *model = &judgement->model;
    struct progress progress = progress_begin();
    text_format(progress.done, sizeof progress.done, "shuffling the columns of %zu examples",
                judgement->sample.examples.examples);
    struct importance_request request = {.sample = &judgement->sample,
                                         .model = &model->saved.model,
                                         .scorer = model->scorer,
                                         .threads = model->scoring.threads,
                                         .note_progress = show_progress,
                                         .context = &progress};
    return importance_measure(&request, judgement->summary, error);
}

static bool measure(struct judgement *judgement, struct error *error)
{
    const struct tool_settings *tool = &judgement->job->tool;
    const struct quality *quality = &judgement->model.quality;
    double start_s = clock_seconds();
    TRY(read_examples(judgement, error));
    TRY(evaluated_model_conclude(&judgement->model, error));
    json_object_set_new(judgement->summary, "test", quality_to_json(quality));
    TRY(!tool->against || conclude_other(judgement, error));
    TRY(!judgement->segments || conclude_segments(judgement, error));
    TRY(!tool->importance || shuffle_columns(judgement, error));
    log_info("evaluated %" PRIu64 " example%s in %.2f s", quality->examples,
             text_plural(quality->examples), clock_seconds() - start_s);
    return true;
}

/* ---- The results ---- */

static json_t *with_curves(json_t *figures, const struct evaluated_model *model)
{
    json_t *copy = json_copy(figures);
    json_object_set_new(copy, "curves", summary_final_curves(&model->metrics));
    return copy;
}

static bool write_files(const struct judgement *judgement, struct error *error)
{
    const struct job *job = judgement->job;
    const struct reporting_settings *to = &job->reporting;
    const struct deadline *deadline = &judgement->deadline;
    TRY(!to->summary ||
        json_write_file(json_incref(judgement->summary), to->summary, deadline, error));
    json_t *against = json_object_get(judgement->summary, "against");
    struct report_run runs[] = {
        {job->tool.from, .figures = with_curves(judgement->summary, &judgement->model)},
        {job->tool.against, .figures = against ? with_curves(against, &judgement->other) : NULL}};
    json_object_del(runs[1].figures, "examples");
    struct report report = {"sounder evaluate", judgement->options, runs, against ? 2 : 1,
                            .of_saved_models = true};
    bool ok =
        (!to->report || report_write(&report, deadline, error)) &&
        (!to->curves || json_write_file(json_incref(runs[0].figures), to->curves, deadline, error));
    json_decref(runs[0].figures);
    json_decref(runs[1].figures);
    return ok;
}

static bool pass_gates(const struct judgement *judgement, struct error *error)
{
    const struct job *job = judgement->job;
    TRY(evaluate_pass_gates(&job->evaluation, &judgement->model.quality.main.figures, error));
    const json_t *against = json_object_get(judgement->summary, "against");
    double drop = -json_figure_at(json_object_get(against, "auc_difference"), "value");
    if (options_given(judgement->options, "max-auc-drop") && !(drop <= job->tool.max_auc_drop)) {
        return FAIL(error, STATUS_REFUSED,
                    "the model is rejected: its test AUC is %.6g below that of --against, and "
                    "--max-auc-drop is %g",
                    isnan(drop) ? NAN : drop, job->tool.max_auc_drop);
    }
    return true;
}

static bool judge(struct judgement *judgement, struct error *error)
{
    TRY(start(judgement, error));
    TRY(measure(judgement, error));
    evaluate_print(judgement->summary);
    TRY(write_files(judgement, error));
    return pass_gates(judgement, error);
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct judgement judgement = {
        options, job, {.timeout_ms = cluster_timeout_ms(&job->cluster)}, .summary = json_object()};
    struct error error;
    bool ok = judge(&judgement, &error);
    example_sample_close(&judgement.sample);
    segments_destroy(judgement.segments);
    against_close(&judgement.against);
    evaluated_model_close(&judgement.other);
    evaluated_model_close(&judgement.model);
    files_close(&judgement.files);
    json_decref(judgement.summary);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_EVALUATE = {
    "sounder",
    "Usage: sounder evaluate --from PATH --test FILE [--by NAME] [--importance] [--against PATH]\n"
    "Prints a saved model's figures on labelled examples, which it reads with the model's own\n"
    "settings. PATH is an exported file, or a folder of checkpoints or of published versions.\n",
    .run = run};
