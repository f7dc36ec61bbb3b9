#include "trainer/session/input_schema.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/data/features/feature_schema_json.h"
#include "common/data/features/inference.h"
#include "common/data/features/statistics.h"
#include "common/model/own_model.h"
#include "common/options/job_signature.h"
#include "common/options/no_effect.h"
#include "trainer/session/column_change.h"
#include "trainer/session/model_change.h"

static const struct data_files *first_data(const struct setup *setup)
{
    return setup->train.paths.count ? &setup->train
           : setup->dev.paths.count ? &setup->dev
                                    : &setup->test;
}

static bool infer(struct input_schema *input, struct setup *setup, size_t *file,
                  const struct deadline *deadline, struct error *error)
{
    const struct job *job = setup->job;
    const struct data_files *files = first_data(setup);
    model_close(&setup->model);
    feature_schema_close(&setup->features);
    setup->features.reading = input->reading;
    if (model_is_file(&job->model)) {
        TRY(model_init_from_file(&setup->model, &job->model, &job->optimizer,
                                 &setup->features.inputs, error));
        model_close(&setup->model);
    }
    TRY(infer_schema(&setup->features, &job->columns, files, FOR_TRAINING, deadline, file, error));
    input->has_data = *file < files->paths.count;
    if (!model_is_file(&job->model) && !setup->features.ragged) {
        no_effect_warn_without_lists(&job->columns);
    }
    TRY(model_init(&setup->model, &job->model, &job->optimizer, &setup->features, error));
    input->inferred = true;
    input->inferred_from = files->fingerprint;
    return true;
}

bool input_schema_infer(struct input_schema *input, struct setup *setup,
                        const struct deadline *deadline, struct error *error)
{
    const struct job *job = setup->job;
    size_t file = 0;
    if (job->columns.trials &&
        job->data.negative_sample_rate * job->data.upstream_sample_rate < 1) {
        return FAIL(error, STATUS_INVALID,
                    "--%s-sample-rate drops single views, and with --trials an example is many",
                    job->data.negative_sample_rate < 1 ? "negative" : "upstream");
    }
    if (job->saving.init_params) {
        TRY(init_params_open(&input->init_params, job->saving.init_params, error));
    }
    if (setup->own_model || infer(input, setup, &file, deadline, error)) {
        return true;
    }
    /* The file may be a new one, which a job that has started before will not read. */
    const struct data_files *files = first_data(setup);
    bool may_rejoin = job->cluster.endpoints.count > 0 && job->cluster.mode != MODE_SYNC;
    return (job->saving.checkpoints || may_rejoin) && error->status != STATUS_FAILED &&
           !files->pipe && files->paths.count > MAX(file, 1) && !files->stamps.items[file].named;
}

void input_schema_close(struct input_schema *input)
{
    init_params_close(&input->init_params);
}

/* Without data, only a model file says what the columns are. */
static bool match_columns(const struct input_schema *input, const struct feature_schema *saved,
                          const struct feature_schema *fresh, struct error *error)
{
    if (input->has_data || feature_schema_has_inputs(saved) != feature_schema_has_inputs(fresh)) {
        return feature_schema_match(saved, fresh, error);
    }
    return inputs_match(&saved->inputs, &fresh->inputs, error);
}

typedef bool model_file_check(const struct feature_schema *saved, const struct model *model,
                              struct error *error);

/* A model file must also pass `check`, unless that is NULL. */
static bool match_saved(const struct input_schema *input, const struct setup *setup,
                        const char *text, model_file_check *check, struct error *error)
{
    struct feature_schema saved = {0};
    bool ok = feature_schema_parse(&saved, text, error) &&
              match_columns(input, &saved, &setup->features, error) &&
              (!check || !feature_schema_has_inputs(&saved) || check(&saved, &setup->model, error));
    feature_schema_close(&saved);
    return ok;
}

/* A model that is not trained on keeps its correction for sampled negatives. */
static double negative_share_after(const struct feature_schema *saved, const struct setup *setup)
{
    double share = setup->features.negative_share;
    if (saved->negative_share == share || (setup->job->training.steps == 0 && share == 1)) {
        return saved->negative_share;
    }
    log_warning("the starting weights were trained on %g of the negatives, and this job has %g; "
                "the model is miscalibrated until it has adapted",
                saved->negative_share, share);
    return share;
}

static const char *adapt_saved(const char *text, const struct setup *setup, struct error *error)
{
    struct feature_schema saved = {0};
    const char *adapted = NULL;
    if (feature_schema_parse(&saved, text, error)) {
        saved.negative_share = negative_share_after(&saved, setup);
        saved.inputs.model = setup->features.inputs.model;
        adapted = feature_schema_format(&saved, error);
    }
    feature_schema_close(&saved);
    return adapted;
}

static const char *change_columns(const char *text, struct setup *setup,
                                  const struct deadline *deadline, struct error *error)
{
    struct feature_schema saved = {0};
    bool ok = feature_schema_parse(&saved, text, error) &&
              statistics_gather(&setup->features, &setup->train, setup->job->columns.buckets,
                                deadline, error) &&
              column_change_merge(&setup->features, &saved, &setup->model, error);
    if (ok) {
        setup->features.negative_share = negative_share_after(&saved, setup);
    }
    feature_schema_close(&saved);
    return ok ? feature_schema_format(&setup->features, error) : NULL;
}

static const char *continue_features(struct input_schema *input, struct setup *setup,
                                     const struct deadline *deadline, struct error *error)
{
    if (match_saved(input, setup, input->continued, model_change_check_parameters, error)) {
        return adapt_saved(input->continued, setup, error);
    }
    if (model_is_file(&setup->job->model)) {
        error_prefix(error, "cannot continue %s", setup->job->saving.continue_from);
        text_append(error->message, sizeof error->message,
                    "; --init-params takes the tables and tensors that still fit");
        return NULL;
    }
    if (setup->job->saving.change_columns) {
        return change_columns(input->continued, setup, deadline, error);
    }
    error_prefix(error, "cannot continue %s without --change-columns",
                 setup->job->saving.continue_from);
    return NULL;
}

/* An added column's embeddings count from their initial values, so those must stay. */
static bool check_initial_embeddings(const struct init_params *params, const struct setup *setup,
                                     struct error *error)
{
    static const char *const NAMES[] = {"--seed", "--embedding-scale", NULL};
    struct config_signature signature;
    signature_of_job(&signature, setup->job);
    if (params->features && setup->features.changes != 0 &&
        !signature_match(&params->signature, &signature, NAMES, error)) {
        return FAIL_WITHIN(error,
                           "%s has changed its columns, which ties it to its initial embeddings",
                           setup->job->saving.init_params);
    }
    return true;
}

/* `text` is the feature schema of --init-params, which may be of any model. */
static bool keep_statistics(struct setup *setup, const char *text, struct error *error)
{
    struct feature_schema saved = {0};
    bool ok = !feature_schema_parse(&saved, text, error) ||
              model_change_keep_statistics(&setup->features.inputs, &saved.inputs, error);
    feature_schema_close(&saved);
    return ok;
}

static const char *choose_features(struct input_schema *input, struct setup *setup,
                                   const struct deadline *deadline, struct error *error)
{
    const struct job *job = setup->job;
    const char *saved = input->init_params.features;
    setup->features.negative_share =
        job->data.negative_sample_rate * job->data.upstream_sample_rate;
    if (input->continued) {
        return continue_features(input, setup, deadline, error);
    }
    if (saved && match_saved(input, setup, saved, NULL, error)) {
        return adapt_saved(saved, setup, error);
    }
    if (saved) {
        log_warning("--init-params was trained on other columns: %s", error->message);
    }
    bool ok =
        statistics_gather(&setup->features, &setup->train, job->columns.buckets, deadline, error) &&
        (!saved || keep_statistics(setup, saved, error));
    return ok ? feature_schema_format(&setup->features, error) : NULL;
}

static void describe_inputs(const struct model *model)
{
    const struct inputs *inputs = &model->features->inputs;
    const struct input *labels = inputs->list.items + inputs->list.count - inputs->labels;
    char heads[ERROR_MESSAGE_BYTES] = "";
    for (size_t h = 0; h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        bool retrieves = head->type == HEAD_RETRIEVAL;
        text_append(heads, sizeof heads, "%s%s %s %s", h ? ", " : "", head->name,
                    retrieves ? "retrieves" : "predicts",
                    retrieves ? inputs->list.items[head->id_input].name
                              : labels[head->label].columns.items[0]);
    }
    size_t features = inputs->list.count - inputs->labels;
    log_info("%s data: %zu feature%s with %zu table%s; %s", model->features->format->name, features,
             text_plural(features), inputs->slots.count, text_plural(inputs->slots.count), heads);
}

static void describe_columns(const struct feature_schema *features)
{
    const struct column *label = feature_schema_find_role(features, ROLE_LABEL);
    size_t slots = features->slots[0] + features->slots[1];
    log_info("%s data: %zu slot%s of ids and %zu number%s%s%s", features->format->name, slots,
             text_plural(slots), features->raw_numbers, text_plural(features->raw_numbers),
             label ? ", to predict " : "", label ? label->name : "");
}

static void describe(const struct setup *setup)
{
    const struct job *job = setup->job;
    const struct schema *schema = &setup->model.schema;
    bool has_own_rules = false;
    for (size_t t = 0; t < setup->features.inputs.slots.count; t++) {
        has_own_rules |= schema_table_rule(schema, t) != &schema->sparse_rule;
    }
    if (model_is_file(&job->model)) {
        describe_inputs(&setup->model);
    } else {
        describe_columns(&setup->features);
    }
    log_info("model %s: %zu dense weights with %s at %g, embeddings with %s at %g%s",
             job->model.name, schema_dense_count(schema), job->optimizer.dense_optimizer,
             job->optimizer.lr, job->optimizer.sparse_optimizer, job->optimizer.sparse_lr,
             has_own_rules ? ", unless their table says otherwise" : "");
}

/* With --split none, the chief's data stands for everyone's. */
static bool count_steps(struct setup *setup, struct position *start,
                        const struct deadline *deadline, struct error *error)
{
    const struct job *job = setup->job;
    if (!schedule_needs_total_steps(&job->optimizer) || start->total_steps) {
        return true;
    }
    if (setup->own_model || setup->train.pipe || job->training.steps == 0) {
        start->total_steps = job->training.steps;
        return true;
    }
    struct data_plan plan = setup_training_plan(setup, start);
    bool shared = job->data.split != SPLIT_NONE;
    plan.own = shared ? (struct range){0, job->cluster.slices} : plan.own;
    struct batch_counts counts;
    TRY(sampler_count(plan, job->training.steps, deadline, &counts, error));
    uint64_t per_epoch = job->cluster.mode == MODE_SYNC
                             ? counts.rounds
                             : howmany(counts.batches, shared ? job->cluster.trainers : 1);
    start->total_steps = (uint64_t)MIN((double)per_epoch * (double)job->training.epochs,
                                       MIN((double)job->training.steps, 1e18));
    log_info("the schedule spans %" PRIu64 " step%s", start->total_steps,
             text_plural(start->total_steps));
    return true;
}

static bool check_own_model(const struct setup *setup, const char *saved, struct error *error)
{
    if (!own_model_is_described(saved)) {
        return FAIL(error, STATUS_REFUSED, "it is of one of Sounder's own models");
    }
    struct model model;
    model_init_empty(&model, &setup->job->model, &setup->job->optimizer);
    bool ok = own_model_parse(&model.schema, saved, error) &&
              schema_match(&model.schema, &setup->model.schema, error);
    model_close(&model);
    return ok;
}

/* A program's own model has no columns; its tables and tensors must be the saved ones. */
static bool choose_own_model(const struct input_schema *input, struct setup *setup,
                             struct position *start, bool resumes, struct error *error)
{
    const struct saving_settings *saving = &setup->job->saving;
    if (resumes && !check_own_model(setup, start->features, error)) {
        return FAIL_WITHIN(error, "the checkpoint in %s is of another job", saving->checkpoints);
    }
    if (input->continued && !check_own_model(setup, input->continued, error)) {
        return FAIL_WITHIN(error, "cannot continue %s", saving->continue_from);
    }
    if (start->slices && start->slices < setup->assignment.rank.count) {
        return FAIL(error, STATUS_REFUSED,
                    "the checkpoint has fewer slices than there are trainers");
    }
    start->features = setup->own_model;
    return true;
}

/* Older rules may give a file's columns other roles, and a saved model keeps its rules. */
static bool needs_older_rules(const struct input_schema *input, const struct setup *setup,
                              const char *text)
{
    struct feature_schema saved = {0};
    struct error unused;
    bool needs = text && feature_schema_parse(&saved, text, &unused) &&
                 saved.reading < setup->features.reading &&
                 !match_columns(input, &saved, &setup->features, &unused);
    feature_schema_close(&saved);
    return needs;
}

static bool choose_columns(struct input_schema *input, struct setup *setup, struct manifest *start,
                           const struct deadline *deadline, struct error *error)
{
    const char **text = &start->position.features;
    if (!input->inferred || input->inferred_from != first_data(setup)->fingerprint) {
        TRY(infer(input, setup, &(size_t){0}, deadline, error));
    }
    if (needs_older_rules(input, setup, *text ? *text : input->continued)) {
        input->reading = READING_1;
        TRY(infer(input, setup, &(size_t){0}, deadline, error));
    }
    if (!*text) {
        *text = choose_features(input, setup, deadline, error);
        TRY(*text);
    } else if (!match_saved(input, setup, *text, model_change_check_none, error)) {
        return FAIL_WITHIN(error, "checkpoint %" PRIu64 " in %s is of another job", start->number,
                           setup->job->saving.checkpoints);
    }
    TRY(setup_adopt_features(setup, *text, error));

    struct scanner scanner = {.files = &setup->test,
                              .features = &setup->features,
                              .deadline = deadline,
                              .purpose = FOR_TESTING,
                              .tolerant = bad_lines_are_allowed(setup->bad_lines)};
    TRY(scanner_try_files(scanner, error));
    scanner.files = &setup->dev;
    TRY(scanner_try_files(scanner, error));
    describe(setup);
    return true;
}

bool input_schema_choose(struct input_schema *input, struct setup *setup, struct manifest *start,
                         bool resumes, const struct deadline *deadline, struct error *error)
{
    const struct job *job = setup->job;
    if (start->position.slices) {
        setup_set_slices(setup, start->position.slices);
    }
    TRY(setup->own_model ? choose_own_model(input, setup, &start->position, resumes, error)
                         : choose_columns(input, setup, start, deadline, error));
    TRY(count_steps(setup, &start->position, deadline, error));
    if (resumes) {
        return true;
    }
    if (job->data.bad_lines_file && !setup->own_model) {
        TRY(output_replace(job->data.bad_lines_file, span_of(""), deadline, error));
    }
    if (job->saving.init_params) {
        TRY(check_initial_embeddings(&input->init_params, setup, error));
        input->init_params.takes_what_fits =
            model_is_file(&job->model) && input->init_params.features;
        TRY(init_params_match(&input->init_params, &setup->model.schema, error));
    }
    return true;
}
