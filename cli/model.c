/* sounder model */
#include <stdio.h>

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/data/features/inference.h"
#include "common/saved/saved_model.h"
#include "trainer/session/model_checks.h"

static void print_tables(const struct model *model)
{
    const struct schema *schema = &model->schema;
    printf("%-24s %6s  %s\n", "table", "width", "training");
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct update_rule *rule = schema_table_rule(schema, t);
        const char *source = t < model->table_sources.count ? model->table_sources.items[t] : "";
        printf("%-24s %6zu  ", schema->tables[t].name, schema->tables[t].width);
        if (rule) {
            printf("%s at %g", rule->optimizer->name, rule->lr);
        } else {
            fputs("frozen", stdout);
        }
        printf("%s%s\n", *source ? ", from " : "", *source ? span_quote(span_of(source)).text : "");
    }
}

static void print_layers(const struct model *model, const struct inputs *inputs)
{
    size_t features = inputs->list.count - inputs->labels;
    for (size_t i = 0; i < model->layers.count; i++) {
        const struct named_value *layer = &model->layers.items[i];
        if (i == 0 || i == features) {
            printf("\n%-24s %-12s %-28s %s\n", i ? "layer" : "feature", "type", "shape",
                   i ? "weights" : "table");
        }
        printf("%-24s %-12s %-28s ", layer->name, layer->type,
               graph_shape(&model->graph, layer->value).text);
        if (i < features) {
            fputs(input_has_ids(&inputs->list.items[i]) ? inputs->list.items[i].table : "-",
                  stdout);
        } else {
            printf("%zu", layer->dense_count);
        }
        puts(model_needs(model, layer->value) ? "" : "  (no head reads it)");
    }
}

static void print_heads(const struct model *model, const struct inputs *inputs)
{
    static const char *const TYPES[] = {"binary", "regression", "retrieval"};
    const struct input *labels = inputs->list.items + inputs->list.count - inputs->labels;
    printf("\n%-24s %-12s %s\n", "head", "type", "label or id");
    for (size_t h = 0; h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        const char *column = head->type == HEAD_RETRIEVAL ? inputs->list.items[head->id_input].name
                                                          : labels[head->label].columns.items[0];
        printf("%-24s %-12s %s\n", head->name, TYPES[head->type], span_quote(span_of(column)).text);
    }
}

static void print_tensors(const struct schema *schema)
{
    printf("\n%-37s %s\n", "tensor", "shape");
    for (size_t t = 0; t < schema->tensor_count; t++) {
        const struct tensor_spec *tensor = &schema->tensors[t];
        printf("%-37s [%zu", tensor->name, tensor->rows);
        if (tensor->columns > 0) {
            printf(", %zu", tensor->columns);
        }
        puts("]");
    }
    printf("\n%zu dense weights\n", schema_dense_count(schema));
}

static bool build(struct model *model, struct feature_schema *features, const struct job *job,
                  struct error *error)
{
    if (!model_is_file(&job->model)) {
        TRY(infer_default_schema(features, &job->columns, error));
        printf("%s, for the columns of the %s format\n\n", job->model.name, features->format->name);
        return model_init(model, &job->model, &job->optimizer, features, error);
    }
    return model_init_from_file(model, &job->model, &job->optimizer, &features->inputs, error);
}

static void print_model(const struct model *model, const struct inputs *inputs)
{
    print_tables(model);
    if (inputs->model) {
        print_layers(model, inputs);
        print_heads(model, inputs);
        model_checks_warn_of_labels(model, inputs);
    }
    print_tensors(&model->schema);
}

static bool show_new(const struct job *job, struct error *error)
{
    struct model model = {0};
    struct feature_schema features = {0};
    bool ok = build(&model, &features, job, error);
    if (ok) {
        print_model(&model, &features.inputs);
    }
    model_close(&model);
    feature_schema_close(&features);
    return ok;
}

static bool show_saved(const char *path, struct error *error)
{
    struct saved_model saved;
    bool ok = saved_model_open(&saved, path, error);
    if (ok) {
        print_model(&saved.model, &saved.features.inputs);
    }
    saved_model_close(&saved);
    return ok;
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct error error;
    bool shows_saved = job->tool.from && !options_given(options, "model");
    bool ok = shows_saved ? show_saved(job->tool.from, &error) : show_new(job, &error);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_MODEL = {
    "sounder",
    "Usage: sounder model NAME|FILE.yaml [OPTION]...\n"
    "       sounder model --from PATH\n"
    "Checks a model, or opens a saved one, and shows its tables, layers, shapes and sizes.\n",
    .run = run};
