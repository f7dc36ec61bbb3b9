#include "trainer/session/model_checks.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/unicode.h"
#include "common/model/file/document.h"
#include "trainer/eval/evaluate.h"

static bool check_metric(const struct model *model, const struct evaluation_settings *settings,
                         struct error *error)
{
    struct quality blank = model_blank_quality(model);
    const char *name = settings->metric_head;
    if (name && !quality_find_head(&blank, name)) {
        struct suggestion suggestion = {.mistake = name};
        for (size_t h = 0; h < blank.head_count; h++) {
            suggestion_offer(&suggestion, blank.heads[h].name);
        }
        return FAIL(error, STATUS_INVALID, "--metric-head: the model has no head %s%s",
                    span_quote(span_of(name)).text, suggestion_hint(&suggestion).text);
    }
    if (quality_criterion(&blank, settings).head) {
        return true;
    }
    enum metric lead = metric_lead((enum metric)settings->metric);
    return FAIL(error, STATUS_INVALID, "--metric %s needs a %s head, and %s %s none",
                option_named("metric")->choices[settings->metric],
                lead == METRIC_AUC    ? "binary"
                : lead == METRIC_RMSE ? "regression"
                                      : "retrieval",
                name ? name : "the model", name ? "is" : "has");
}

bool model_checks_run(const struct model *model, const struct job *job, struct error *error)
{
    const struct evaluation_settings *evaluation = &job->evaluation;
    const struct head *main = model_main_head(model);
    TRY(evaluate_check_options(evaluation, model, error));
    bool has_one_click = model->heads.count == 1 && main->type == HEAD_BINARY;
    if (!has_one_click && job->data.negative_sample_rate * job->data.upstream_sample_rate < 1) {
        return FAIL(error, STATUS_INVALID,
                    "--%s-sample-rate needs a model whose only head is binary, since no other "
                    "could be corrected for it",
                    job->data.negative_sample_rate < 1 ? "negative" : "upstream");
    }
    if (main->type == HEAD_RETRIEVAL && evaluation->progressive_window != UNSET &&
        evaluation->progressive_window > 0) {
        return FAIL(error, STATUS_INVALID,
                    "--progressive-window cannot follow the retrieval head %s; see --dev",
                    main->name);
    }
    if (job->saving.change_columns) {
        return FAIL(error, STATUS_INVALID,
                    "--change-columns is for the built-in models; with a changed model file, "
                    "--init-params takes the tables and tensors that still fit");
    }
    return check_metric(model, evaluation, error);
}

static bool is_retrieval_id(const struct model *model, size_t input)
{
    bool is_id = false;
    for (size_t h = 0; h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        is_id |= head->type == HEAD_RETRIEVAL && head->id_input == input;
    }
    return is_id;
}

/* Names match as a header's do, in any letter case. */
static bool reads_column(const struct input *input, const char *column)
{
    char sought[COLUMN_NAME_BYTES];
    if (!text_normalize(span_of(column), true, sought, sizeof sought)) {
        return false;
    }
    bool reads = false;
    for (size_t c = 0; c < input->columns.count; c++) {
        char name[COLUMN_NAME_BYTES];
        reads |= text_normalize(span_of(input->columns.items[c]), true, name, sizeof name) &&
                 strcmp(name, sought) == 0;
    }
    return reads;
}

void model_checks_warn_of_labels(const struct model *model, const struct inputs *inputs)
{
    size_t features = inputs->list.count - inputs->labels;
    for (size_t h = 0; h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        for (size_t i = 0; head->type != HEAD_RETRIEVAL && i < features; i++) {
            const char *label = inputs->list.items[features + head->label].columns.items[0];
            const struct named_value *feature = &model->layers.items[i];
            if (reads_column(&inputs->list.items[i], label) &&
                graph_depends_on(&model->graph, head->result, feature->value)) {
                log_warning(
                    "the head %s sees its own label, since the feature %s reads the column %s",
                    head->name, feature->name, span_quote(span_of(label)).text);
            }
        }
    }
}

void model_checks_warn(const struct model *model, const struct inputs *inputs)
{
    model_checks_warn_of_labels(model, inputs);
    char list[ERROR_MESSAGE_BYTES] = "";
    for (size_t i = 0; i < model->layers.count; i++) {
        const struct named_value *layer = &model->layers.items[i];
        if (!model_needs(model, layer->value) && !is_retrieval_id(model, i)) {
            text_append(list, sizeof list, "%s%s", *list ? ", " : "", layer->name);
        }
    }
    if (*list) {
        log_warning("no head of %s reads these, so they are not trained: %s", model->settings->name,
                    list);
    }
}
