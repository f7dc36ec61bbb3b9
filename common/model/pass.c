/* A gradient depends only on the batch, its embeddings and the dense weights: nothing that a pass
 * keeps between batches affects a result, so any thread may be given any slice. */
#include "common/model/pass.h"

#include <assert.h>

#include "common/base/random.h"

/* With a multiple of this many rows, every buffer starts on a cache line. */
enum {
    ROW_ALIGNMENT = 16
};

void pass_init(struct pass *pass, const struct model *model, const struct backend *backend)
{
    *pass = (struct pass){.model = model, .backend = backend};
}

void pass_close(struct pass *pass)
{
    if (pass->context) {
        pass->backend->destroy(pass->context);
    }
    free(pass->extents.items);
    free(pass->tables.items);
    free(pass->starts.items);
}

/* ---- Where things lie in this batch ---- */

/* Appends where each example's items start, and returns in *count how many there are. */
static bool count_items(struct pass *pass, const struct row_set *set, size_t *count,
                        struct error *error)
{
    const struct id_group *ids = &pass->batch->groups[set->group];
    size_t first = pass->starts.count;
    TRY(ARRAY_RESIZE(&pass->starts, first + pass->batch->examples + 1, error));
    uint32_t *starts = pass->starts.items + first;
    starts[0] = 0;
    for (size_t e = 0, cell = set->slot; e < pass->batch->examples; e++, cell += ids->slots) {
        starts[e + 1] =
            starts[e] + (uint32_t)(id_group_cell(ids, cell + 1) - id_group_cell(ids, cell));
    }
    *count = starts[pass->batch->examples];
    return true;
}

static bool measure_row_sets(struct pass *pass, bool trains, size_t *value_count,
                             struct error *error)
{
    const struct graph *graph = &pass->model->graph;
    size_t examples = pass->batch->examples;
    TRY(ARRAY_RESIZE(&pass->extents, graph->row_sets.count, error));
    pass->starts.count = 0;
    *value_count = 0;
    for (size_t r = 0; r < graph->row_sets.count; r++) {
        const struct row_set *set = &graph->row_sets.items[r];
        struct extent extent = {.first_value = *value_count, .first_start = pass->starts.count};
        if (set->length > 0) {
            TRY(count_items(pass, set, &extent.rows, error));
        }
        if (set->is_square && trains && examples > RETRIEVAL_EXAMPLES_MAX) {
            return FAIL(error, STATUS_TOO_LARGE,
                        "a retrieval head takes at most %d examples in a slice; lower --batch-size",
                        RETRIEVAL_EXAMPLES_MAX);
        }
        extent.rows += examples * (set->is_square && trains ? examples : set->extra);
        extent.padded_rows = roundup(extent.rows, (size_t)ROW_ALIGNMENT);
        *value_count += extent.padded_rows * set->width;
        pass->extents.items[r] = extent;
    }
    return true;
}

static struct matrix matrix_in(const struct pass *pass, float *block, struct value value)
{
    if (value.width == 0) {
        return NO_MATRIX;
    }
    const struct buffer *buffers = pass->model->graph.buffers.items;
    const struct buffer *root = &buffers[buffers[value.buffer].parent];
    const struct extent *extent = &pass->extents.items[root->rows];
    size_t first = extent->first_value + root->offset * extent->padded_rows;
    return (struct matrix){block + first + buffers[value.buffer].first + value.first, extent->rows,
                           value.width, root->width};
}

struct matrix pass_result(const struct pass *pass, struct value result)
{
    assert(pass->model->graph.buffers.items[result.buffer].is_result);
    return matrix_in(pass, pass->outcome.results, result);
}

static struct segments segments_of(const struct pass *pass, size_t rows)
{
    const struct row_set *set = &pass->model->graph.row_sets.items[rows];
    size_t first = pass->extents.items[rows].first_start;
    return (struct segments){set->length > 0 ? pass->buffers.starts + first : NULL, set->extra,
                             pass->batch->examples, pass->extents.items[rows].rows};
}

static struct op_call call_of(const struct pass *pass, const struct node *node)
{
    const struct device_buffers *buffers = &pass->buffers;
    const struct batch_place *place = &pass->batch->place;
    uint64_t seed = random_at(hash_mix(pass->model->settings->seed), place->epoch);
    struct op_call call = {.backend = pass->backend,
                           .context = pass->context,
                           .node = node,
                           .buffers = buffers,
                           .trains = buffers->dense_gradient != NULL,
                           .y = matrix_in(pass, buffers->values, node->output),
                           .kept = matrix_in(pass, buffers->values, node->kept),
                           .segments = segments_of(pass, node->segments),
                           .seed = random_at(random_at(seed, place->round), place->slice),
                           .example_share = pass->averages ? 1 / (double)pass->batch->examples : 1};
    for (size_t i = 0; i < node->input_count; i++) {
        call.x[i] = matrix_in(pass, buffers->values, node->inputs[i]);
    }
    if (node->has_weights) {
        call.weights = buffers->weights + node->weights;
        call.gradients = call.trains ? buffers->dense_gradient + node->weights : NULL;
    }
    if (node->has_table) {
        const struct table_work *table = &pass->tables.items[node->table];
        call.ids = table->device_ids;
        call.embeddings = table->device_rows;
        call.embedding_gradients = table->device_gradients;
    }
    return call;
}

/* ---- Forward ---- */

static bool list_tables(struct pass *pass, struct gradient *gradient, struct error *error)
{
    const struct schema *schema = &pass->model->schema;
    TRY(ARRAY_RESIZE(&pass->tables, schema->table_count, error));
    for (size_t t = 0; t < schema->table_count; t++) {
        struct table_work table = {.group = pass->model->graph.table_groups.items[t]};
        const struct keys *keys = &pass->batch->groups[table.group].distinct;
        table.values = keys->count * schema->tables[t].width;
        if (gradient && !schema->tables[t].frozen) {
            struct sparse_gradient *rows = &gradient->tables[t];
            TRY(ARRAY_APPEND(&rows->keys, keys->items, keys->count, error));
            TRY(ARRAY_RESIZE(&rows->values, table.values, error));
            table.gradients = rows->values.items;
        }
        pass->tables.items[t] = table;
    }
    return true;
}

/* Prediction is always in fp32. */
static bool begin(struct pass *pass, const struct batch *batch, const float *weights,
                  struct gradient *gradient, struct workload *work, struct error *error)
{
    const struct model *model = pass->model;
    assert(batch->examples > 0);
    pass->batch = batch;
    if (!pass->context) {
        TRY(pass->backend->create(&pass->context, error));
    }
    size_t value_count;
    TRY(measure_row_sets(pass, gradient != NULL, &value_count, error));
    TRY(list_tables(pass, gradient, error));
    *work = (struct workload){.batch = batch,
                              .weights = weights,
                              .weight_count = model->graph.dense_count,
                              .tables = pass->tables.items,
                              .table_count = pass->tables.count,
                              .starts = pass->starts,
                              .value_count = value_count,
                              .result_count = model->graph.result_width *
                                              pass->extents.items[ROWS_OF_EXAMPLES].padded_rows,
                              .bf16 = gradient && model->settings->precision == PRECISION_BF16,
                              .dense_gradient = gradient ? gradient->dense.items : NULL};
    return pass->backend->begin(pass->context, work, &pass->buffers, error);
}

static void run_forward(const struct pass *pass, bool trains)
{
    const struct graph *graph = &pass->model->graph;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = &graph->nodes.items[n];
        if (node->operation->forward &&
            (trains || graph->buffers.items[node->output.buffer].needed)) {
            struct op_call call = call_of(pass, node);
            if (call.y.rows > 0) {
                node->operation->forward(&call);
            }
        }
    }
}

static bool finish(struct pass *pass, struct error *error)
{
    TRY(pass->backend->finish(pass->context, &pass->outcome, error));
    const struct head *head = model_first_binary_head(pass->model);
    bool is_computed = head && pass->model->graph.buffers.items[head->result.buffer].is_result;
    pass->logits = is_computed ? pass_result(pass, head->result).values : NULL;
    return true;
}

bool pass_predict(struct pass *pass, const struct batch *batch, const float *weights,
                  const float **logits, struct error *error)
{
    struct workload work;
    TRY(begin(pass, batch, weights, NULL, &work, error));
    run_forward(pass, false);
    TRY(finish(pass, error));
    float offset = (float)model_logit_offset(pass->model);
    for (size_t e = 0; pass->logits && e < batch->examples; e++) {
        ((float *)pass->logits)[e] += offset;
    }
    *logits = pass->logits;
    return true;
}

/* ---- Backward ---- */

static void clear_deltas(const struct pass *pass, struct value value)
{
    const struct buffer *buffers = pass->model->graph.buffers.items;
    size_t root = buffers[value.buffer].parent;
    struct matrix deltas = matrix_in(pass, pass->buffers.deltas,
                                     (struct value){.buffer = root, .width = buffers[root].width});
    COMPUTE(pass, clear, deltas.values, deltas.rows * deltas.stride);
}

static void run_node_backward(const struct pass *pass, const struct node *node)
{
    const struct buffer *buffers = pass->model->graph.buffers.items;
    float *deltas = pass->buffers.deltas;
    struct op_call call = call_of(pass, node);
    if (call.y.rows == 0) {
        return;
    }
    call.dy = matrix_in(pass, deltas, node->output);
    call.gates_input = buffers[node->inputs[0].buffer].gated;
    if (node->relu && !buffers[node->output.buffer].gated) {
        COMPUTE(pass, relu_backward, call.dy, call.y);
    }
    for (size_t i = 0; i < node->input_count; i++) {
        const struct route *route = &node->routes[i];
        if (route->clears) {
            clear_deltas(pass, node->inputs[i]);
        }
        call.dx[i] =
            matrix_in(pass, deltas, route->kind == ROUTE_DIRECT ? node->inputs[i] : route->scratch);
    }
    node->operation->backward(&call);
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->routes[i].kind == ROUTE_ADD) {
            COMPUTE(pass, add, matrix_in(pass, deltas, node->inputs[i]), call.dx[i]);
        }
    }
}

/* A node with no rows is passed over, so what it would have set must start at zero. This comes
 * before the forward pass, which puts batch normalisation's statistics among the gradients. */
static void clear_unset_gradients(const struct pass *pass, const struct workload *work)
{
    const struct graph *graph = &pass->model->graph;
    bool skips = false;
    for (size_t r = 0; r < pass->extents.count; r++) {
        skips |= pass->extents.items[r].rows == 0;
    }
    if (skips) {
        COMPUTE(pass, clear, pass->buffers.deltas, work->value_count);
    }
    if (skips || graph->has_idle_weights) {
        COMPUTE(pass, clear, pass->buffers.dense_gradient, work->weight_count);
    }
}

static void run_backward(const struct pass *pass)
{
    const struct graph *graph = &pass->model->graph;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        if (graph->nodes.items[n].runs_backward) {
            run_node_backward(pass, &graph->nodes.items[n]);
        }
    }
}

/* A retrieval head's counts travel as gradients, but are none, so they are hidden meanwhile. */
static void clip(const struct pass *pass, struct gradient *gradient)
{
    const struct model *model = pass->model;
    const struct head *end = model->heads.items + model->heads.count;
    for (const struct head *head = model->heads.items; head < end; head++) {
        if (head->type == HEAD_RETRIEVAL) {
            gradient->tables[head->frequencies].values.count = 0;
        }
    }
    gradient_clip(gradient, &model->schema,
                  model->optimizer->clip_norm * (pass->averages ? 1 : (double)gradient->examples));
    for (const struct head *head = model->heads.items; head < end; head++) {
        if (head->type == HEAD_RETRIEVAL) {
            gradient->tables[head->frequencies].values.count =
                pass->tables.items[head->frequencies].values;
        }
    }
}

bool pass_differentiate(struct pass *pass, const struct batch *batch, const float *weights,
                        struct gradient *gradient, struct error *error)
{
    gradient_clear(gradient);
    if (batch->examples == 0) {
        return true;
    }
    const struct model *model = pass->model;
    struct workload work;
    TRY(gradient_size_tables(gradient, model->schema.table_count, error));
    /* With room for one, so that even a model with no dense weights has somewhere for them. */
    TRY(ARRAY_RESERVE(&gradient->dense, MAX(model->graph.dense_count, 1), error));
    gradient->dense.count = model->graph.dense_count;
    TRY(begin(pass, batch, weights, gradient, &work, error));
    clear_unset_gradients(pass, &work);
    run_forward(pass, true);
    run_backward(pass);
    TRY(finish(pass, error));
    gradient->examples = batch->examples;
    for (size_t e = 0; e < batch->examples; e++) {
        gradient->loss += pass->outcome.losses[e];
    }
    if (model->optimizer->clip_norm > 0) {
        clip(pass, gradient);
    }
    return true;
}
