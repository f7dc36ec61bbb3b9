#include "cli/evaluate_against.h"

#include "common/base/json.h"
#include "trainer/eval/model_metrics.h"

/* NULL in a format whose label has no name. */
static const struct column *label_column(const struct model *model, const struct head *head)
{
    const struct feature_schema *features = model->features;
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input *input = &features->inputs.list.items[i];
        if (input_is_label(input) && input->place == head->label) {
            return &features->columns.items[features->layout.bindings[i].columns[0]];
        }
    }
    return feature_schema_find_role(features, ROLE_LABEL);
}

static const struct head *find_binary_head(const struct model *model, const struct column *label)
{
    for (size_t h = 0; label && h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        const struct column *own = head->type == HEAD_BINARY ? label_column(model, head) : NULL;
        if (own && own->identity == label->identity) {
            return head;
        }
    }
    return NULL;
}

void against_init(struct against *against, const struct model *first, const struct model *second,
                  uint64_t seed)
{
    *against = (struct against){{first, second},
                                .paired = {.counts_views = first->features->label.counts_clicks,
                                           .sample_max = PAIRED_SAMPLE_MAX,
                                           .random.seed = seed}};
    const struct head *own = model_first_binary_head(first);
    const struct head *usual = model_first_binary_head(second);
    if (own && usual) {
        const struct head *alike = find_binary_head(second, label_column(first, own));
        against->heads[0] = own;
        against->heads[1] = alike ? alike : usual;
    }
}

void against_close(struct against *against)
{
    paired_close(&against->paired);
}

static bool add_pair(struct against *against, const struct batch *const batches[2],
                     const size_t examples[2], struct error *error)
{
    float logits[2];
    float labels[2];
    for (size_t m = 0; m < 2; m++) {
        const struct batch *batch = batches[m];
        logits[m] = model_metrics_head_values(against->models[m], against->heads[m],
                                              batch->logits.items, batch->examples)[examples[m]];
        labels[m] = batch_label(batch, examples[m], against->heads[m]->label);
    }
    if (isnan(labels[0]) || isnan(labels[1])) {
        return true;
    }
    if (labels[0] != labels[1]) {
        return FAIL(error, STATUS_INVALID,
                    "the models predict different things: one example's label is %g for --from, "
                    "and %g for --against",
                    labels[0], labels[1]);
    }
    return paired_add(&against->paired, logits, labels[0], batch_weight(batches[0], examples[0]),
                      error);
}

static size_t count_lines(const struct batch *batch)
{
    return batch ? batch->examples + batch->bad_places.count : 0;
}

bool against_add(struct against *against, const struct batch *const batches[2], struct error *error)
{
    size_t lines = count_lines(batches[0]);
    if (lines != count_lines(batches[1])) {
        return FAIL(error, STATUS_INVALID,
                    "--from and --against find different numbers of lines in --test, so their "
                    "examples cannot be paired; they may disagree on its header or its format");
    }
    size_t skipped[2] = {0};
    for (size_t line = 0; against->heads[0] && line < lines; line++) {
        const size_t examples[2] = {line - skipped[0], line - skipped[1]};
        bool is_good = true;
        for (size_t m = 0; m < 2; m++) {
            const struct indexes *bad = &batches[m]->bad_places;
            if (skipped[m] < bad->count && bad->items[skipped[m]] == line) {
                skipped[m]++;
                is_good = false;
            }
        }
        TRY(!is_good || add_pair(against, batches, examples, error));
    }
    return true;
}

static json_t *difference_json(struct difference difference)
{
    return json_pack("{sososo}", "value", json_figure(difference.value), "low",
                     json_figure(difference.low), "high", json_figure(difference.high));
}

bool against_conclude(struct against *against, json_t *object, struct error *error)
{
    if (!against->heads[0]) {
        return true;
    }
    struct difference auc;
    struct difference logloss;
    TRY(paired_conclude(&against->paired, &auc, &logloss, error));
    json_object_set_new(object, "examples", json_integer((json_int_t)against->paired.examples));
    json_object_set_new(object, "auc_difference", difference_json(auc));
    json_object_set_new(object, "logloss_difference", difference_json(logloss));
    return true;
}
