/* run_graph --model FILE.yaml --train A.csv B.csv ... [OPTION]...
 *
 * Gives a model file random weights, and runs it on each data file as one batch, in training and in
 * prediction. All the batches share one pass, so what one leaves behind can spoil the next. It
 * prints the weights, outputs and mean gradients as JSON, for test_model_files.py. */
#include <stdio.h>

#include "common/base/json.h"
#include "common/data/dedup.h"
#include "common/data/features/inference.h"
#include "common/data/features/statistics.h"
#include "common/data/formats/scanner.h"
#include "common/model/graph/operations.h"
#include "common/model/graph/plan.h"
#include "common/model/pass.h"
#include "common/options/options.h"

static struct error error;
static struct options options;
static struct data_files files;
static struct feature_schema features;
static struct model model;
static struct pass pass;
static struct floats weights;
static struct example example;
static struct dedup dedup;
static struct batch batch;
static struct gradient gradient;
static const struct deadline DEADLINE = {.timeout_ms = 60000};

static void must(bool ok)
{
    if (!ok) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FATAL);
    }
}

static json_t *json_floats(const float *values, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(array, json_figure(values[i]));
    }
    return array;
}

static void open_model(void)
{
    const struct job *job = &options.job;
    size_t file;
    must(backend_cpu_select(job->training.cpu_level, 1, &error));
    must(files_find(&files, &job->data.train, NULL, &error));
    must(model_init_from_file(&model, &job->model, &job->optimizer, &features.inputs, &error));
    model_close(&model);
    must(infer_schema(&features, &job->columns, &files, FOR_TRAINING, &DEADLINE, &file, &error));
    must(statistics_gather(&features, &files, 0, &DEADLINE, &error));
    must(model_init(&model, &job->model, &job->optimizer, &features, &error));
    pass_init(&pass, &model, &BACKEND_CPU);
    pass.averages = true;
}

/* They spread further than a job's, so that none starts at a value that would hide a mistake. */
static json_t *draw_weights(void)
{
    json_t *tensors = json_object();
    for (size_t t = 0; t < model.schema.tensor_count; t++) {
        const struct tensor_spec *spec = &model.schema.tensors[t];
        struct initializer start = spec->initializer;
        size_t first = weights.count;
        size_t count = tensor_size(spec);
        must(ARRAY_RESIZE(&weights, first + count, &error));
        initializer_fill((struct initializer){start.center, start.radius + 0.1F},
                         options.job.model.seed, first, weights.items + first, count);
        json_object_set_new(tensors, spec->name,
                            json_pack("{si si sf sf so}", "rows", (int)spec->rows, "columns",
                                      (int)spec->columns, "center", start.center, "radius",
                                      start.radius, "values",
                                      json_floats(weights.items + first, count)));
    }
    return tensors;
}

static bool add_line(void *unused, struct span line, struct record record, struct error *failure)
{
    (void)unused;
    return format_read_line(line, record.dialect, &example, &batch, failure);
}

static const struct keys *keys_of(size_t table)
{
    return &batch.groups[model.graph.table_groups.items[table]].distinct;
}

static void read_batch(size_t file)
{
    struct scanner like = {&files, &features, &DEADLINE, .purpose = FOR_TRAINING};
    must(feature_schema_begin_batch(&features, &batch, &error));
    must(scanner_visit_file(like, file, UINT64_MAX, add_line, NULL, &error));
    must(dedup_batch(&dedup, &batch, &error));
    must(batch_size_tables(&batch, model.schema.table_count, &error));
    batch.place = (struct batch_place){.round = file};
    for (size_t t = 0; t < model.schema.table_count; t++) {
        size_t width = model.schema.tables[t].width;
        must(ARRAY_RESIZE(&batch.rows[t], keys_of(t)->count * width, &error));
        for (size_t k = 0; k < keys_of(t)->count; k++) {
            initializer_fill((struct initializer){0, 0.8F}, keys_of(t)->items[k] + t, 0,
                             batch.rows[t].items + k * width, width);
        }
    }
}

static json_t *describe_tables(void)
{
    json_t *tables = json_object();
    for (size_t t = 0; t < model.schema.table_count; t++) {
        json_t *ids = json_array();
        for (size_t k = 0; k < keys_of(t)->count; k++) {
            json_array_append_new(ids, json_integer((json_int_t)id_of_key(keys_of(t)->items[k])));
        }
        const struct floats *gradients = &gradient.tables[t].values;
        json_object_set_new(
            tables, model.schema.tables[t].name,
            json_pack("{si so so so}", "width", (int)model.schema.tables[t].width, "ids", ids,
                      "rows", json_floats(batch.rows[t].items, batch.rows[t].count), "gradients",
                      json_floats(gradients->items, gradients->count)));
    }
    return tables;
}

static void put_result(json_t *object, const char *name, struct value value)
{
    struct matrix result = pass_result(&pass, value);
    json_object_set_new(object, name, json_floats(result.values, result.rows * result.columns));
}

static json_t *describe_heads(void)
{
    json_t *heads = json_object();
    for (size_t h = 0; h < model.heads.count; h++) {
        put_result(heads, model.heads.items[h].name, model.heads.items[h].result);
    }
    return heads;
}

static void predict(void)
{
    const float *logits;
    must(pass_predict(&pass, &batch, weights.items, &logits, &error));
}

static json_t *run_batch(void)
{
    must(pass_differentiate(&pass, &batch, weights.items, &gradient, &error));
    json_t *outcome =
        json_pack("{so so so so}", "loss", json_figure(gradient.loss / (double)batch.examples),
                  "gradients", json_floats(gradient.dense.items, gradient.dense.count), "tables",
                  describe_tables(), "in_training", describe_heads());
    predict();
    json_object_set_new(outcome, "predicted", describe_heads());
    return outcome;
}

static bool has_example_rows(const struct named_value *layer)
{
    return graph_rows_of(&model.graph, layer->value) == ROWS_OF_EXAMPLES;
}

/* This gives every value one more reader and so changes the plan, which is why it comes last. */
static void add_layer_outputs(json_t *batches)
{
    struct named_value *layers = model.layers.items;
    for (size_t i = 0; i < model.layers.count; i++) {
        if (has_example_rows(&layers[i])) {
            layers[i].value = op_result(&model.graph, layers[i].value);
        }
    }
    must(graph_plan(&model.graph, &error));
    for (size_t file = 0; file < files.paths.count; file++) {
        json_t *outputs = json_object();
        read_batch(file);
        predict();
        for (size_t i = 0; i < model.layers.count; i++) {
            if (has_example_rows(&layers[i])) {
                put_result(outputs, layers[i].name, layers[i].value);
            }
        }
        json_object_set_new(json_array_get(batches, file), "layers", outputs);
    }
}

int main(int count, char **arguments)
{
    must(count > 0 && options_load(&options, arguments + 1, &error));
    open_model();
    json_t *batches = json_array();
    json_t *all = json_pack("{so so}", "tensors", draw_weights(), "batches", batches);
    for (size_t file = 0; file < files.paths.count; file++) {
        read_batch(file);
        json_array_append_new(batches, run_batch());
    }
    add_layer_outputs(batches);
    int failed = json_dumpf(all, stdout, JSON_COMPACT);
    json_decref(all);
    return failed ? EXIT_FATAL : EXIT_DONE;
}
