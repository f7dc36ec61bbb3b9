/* A request is scored in batches that fit the cache, so a workspace's memory does not grow with the
 * number of examples. */
#include "serving/server/inference.h"

#include "common/base/clock.h"
#include "serving/batch_scorer.h"
#include "serving/server/column_reader.h"
#include "serving/server/id_counters.h"
#include "serving/server/row_reader.h"

enum {
    BATCH_EXAMPLES = 512,
    BATCH_IDS = 1 << 16, /* a batch ends with the example that reaches this */
    COUNTED_EXAMPLES_PER_SECOND = 1024,
};

struct inference_workspace {
    uint64_t model_serial; /* that the next four are for; or 0 */
    struct batch_scorer scorer;
    struct column_uses uses;
    struct unknown_ids unknown;
    bool reads_columns;

    struct bound_inputs inputs;
    struct row_reader rows;
    struct outputs outputs; /* that the request asks for */
    struct doubles values;  /* [a batch's examples, outputs] */
    uint64_t counted_second;
    size_t counted_examples;
};

void inference_reply_close(struct inference_reply *reply)
{
    free(reply->outputs.items);
    free(reply->values.items);
    *reply = (struct inference_reply){0};
}

struct inference_workspace *inference_workspace_create(struct error *error)
{
    return allocate(1, sizeof(struct inference_workspace), error);
}

/* The model may be gone by now. */
static void forget_model(struct inference_workspace *workspace)
{
    if (workspace->model_serial) {
        batch_scorer_close(&workspace->scorer);
    }
    unknown_ids_close(&workspace->unknown);
    workspace->unknown = (struct unknown_ids){0};
    workspace->model_serial = 0;
}

void inference_workspace_destroy(struct inference_workspace *workspace)
{
    if (!workspace) {
        return;
    }
    forget_model(workspace);
    free(workspace->uses.items);
    bound_inputs_close(&workspace->inputs);
    row_reader_close(&workspace->rows);
    free(workspace->outputs.items);
    free(workspace->values.items);
    free(workspace);
}

static bool follow_model(struct inference_workspace *workspace,
                         const struct served_version *version, struct error *error)
{
    const struct saved_model *saved = &version->model->saved;
    struct known_keys known = weights_known_keys(&version->weights);
    if (workspace->model_serial != version->model->serial) {
        forget_model(workspace);
        TRY(signature_find_uses(&saved->features, &workspace->uses, error));
        TRY(unknown_ids_init(&workspace->unknown, &saved->model, known, error));
        batch_scorer_init(&workspace->scorer, &saved->model);
        workspace->reads_columns = column_reader_suits(&saved->features);
        workspace->model_serial = version->model->serial;
    }
    workspace->unknown.known = known;
    return true;
}

static bool find_head(const struct served_model *model, const struct inference_reply *reply,
                      struct span name, size_t *head, struct error *error)
{
    for (size_t i = 0; i < reply->outputs.count; i++) {
        if (span_equals(name, reply->outputs.items[i].name)) {
            return FAIL(error, STATUS_INVALID, "output %s: the request has it twice",
                        span_quote(name).text);
        }
    }
    char known[ERROR_MESSAGE_BYTES] = "";
    for (*head = 0; *head < model->outputs.count; ++*head) {
        if (span_equals(name, signature_output_name(model, *head))) {
            return true;
        }
        text_append(known, sizeof known, "%s%s", *head ? ", " : "",
                    signature_output_name(model, *head));
    }
    return FAIL(error, STATUS_INVALID, "output %s: the model has only %s", span_quote(name).text,
                known);
}

static bool choose_outputs(struct outputs *outputs, const struct served_model *model,
                           const struct inference_request *request, struct inference_reply *reply,
                           struct error *error)
{
    size_t asked = request->outputs.count;
    outputs->count = reply->outputs.count = 0;
    for (size_t i = 0; i < (asked ? asked : model->outputs.count); i++) {
        size_t head = i;
        TRY(!asked || find_head(model, reply, request->outputs.items[i], &head, error));
        struct output_tensor tensor;
        text_format(tensor.name, sizeof tensor.name, "%s", signature_output_name(model, head));
        TRY(ARRAY_PUSH(&reply->outputs, tensor, error));
        TRY(ARRAY_PUSH(outputs, model->outputs.items[head], error));
    }
    return true;
}

static size_t count_ids(const struct batch *batch)
{
    size_t ids = 0;
    for (size_t g = 0; g < batch->group_count; g++) {
        ids += batch->groups[g].keys.count;
    }
    return ids;
}

/* With at least one example, from the request's `first` on. */
static bool fill_batch(struct inference_workspace *workspace, const struct feature_schema *features,
                       size_t first, struct error *error)
{
    struct bound_inputs *inputs = &workspace->inputs;
    struct batch *batch = &workspace->scorer.batch;
    size_t count = MIN(inputs->examples - first, BATCH_EXAMPLES);
    TRY(feature_schema_begin_batch(features, batch, error));
    if (workspace->reads_columns) {
        return column_reader_fill(features, inputs, first, count, &workspace->rows.example, batch,
                                  error);
    }
    while (batch->examples < count && count_ids(batch) < BATCH_IDS) {
        size_t example = first + batch->examples;
        if ((example == 0 && !row_reader_begin(&workspace->rows, features, inputs, error)) ||
            !row_reader_next(&workspace->rows, inputs, batch, error)) {
            return FAIL_WITHIN(error, "example %zu", example + 1);
        }
    }
    return true;
}

static bool count_unknown_ids(struct inference_workspace *workspace, struct id_counters *counters,
                              struct error *error)
{
    uint64_t second = clock_ms() / 1000;
    if (second != workspace->counted_second) {
        workspace->counted_second = second;
        workspace->counted_examples = 0;
    }
    if (workspace->counted_examples >= COUNTED_EXAMPLES_PER_SECOND) {
        return true;
    }
    workspace->counted_examples += workspace->scorer.batch.examples;
    unknown_ids_add_batch(&workspace->unknown, &workspace->scorer.batch);
    return id_counters_take(counters, workspace->model_serial, &workspace->unknown, error);
}

static bool score_batch(struct inference_workspace *workspace, const struct weights *weights,
                        size_t first, struct inference_reply *reply, struct error *error)
{
    size_t examples = workspace->scorer.batch.examples;
    size_t outputs = workspace->outputs.count;
    TRY(ARRAY_RESIZE(&workspace->values, examples * outputs, error));
    double *values = workspace->values.items;
    TRY(batch_scorer_run(&workspace->scorer, weights, &workspace->outputs, values, error));
    for (size_t i = 0; i < outputs; i++) {
        for (size_t e = 0; e < examples; e++) {
            reply->values.items[i * reply->examples + first + e] = values[e * outputs + i];
        }
    }
    return true;
}

bool inference_run(struct inference_workspace *workspace, const struct served_version *version,
                   const struct inference_request *request, struct id_counters *counters,
                   struct inference_reply *reply, struct error *error)
{
    const struct feature_schema *features = &version->model->saved.features;
    TRY(follow_model(workspace, version, error));
    TRY(bound_inputs_match(&workspace->inputs, features, &workspace->uses, request, error));
    TRY(choose_outputs(&workspace->outputs, version->model, request, reply, error));
    reply->version = version->number;
    reply->step = version->step;
    reply->examples = workspace->inputs.examples;
    TRY(ARRAY_RESIZE(&reply->values, reply->examples * reply->outputs.count, error));
    for (size_t done = 0; done < reply->examples; done += workspace->scorer.batch.examples) {
        TRY(fill_batch(workspace, features, done, error));
        TRY(count_unknown_ids(workspace, counters, error));
        TRY(score_batch(workspace, &version->weights, done, reply, error));
    }
    return true;
}
