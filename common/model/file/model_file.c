/* Builds the model that a YAML file describes. docs/model-files.md has the grammar. */
#include <string.h>

#include "common/base/intern.h"
#include "common/base/text_file.h"
#include "common/model/file/reader.h"
#include "common/model/graph/plan.h"

static const char *read_text(const char *path, struct error *error)
{
    char *text = text_file_read(path, (size_t)4 * DOCUMENT_BYTES_MAX, error); /* it may be UTF-32 */
    const char *kept = intern(text);
    if (text && !kept) {
        error_set(error, STATUS_INVALID, *text ? "out of memory" : "it is empty");
    }
    free(text);
    return kept;
}

/* The layers have joined sequences, which the data must now keep equally long. */
static void note_joined_sequences(struct reader *reader)
{
    const struct graph *graph = reader->graph;
    for (size_t i = 0; i < reader->inputs->list.count; i++) {
        struct input *input = &reader->inputs->list.items[i];
        if (input->type == INPUT_SEQUENCE) {
            size_t rows = graph_rows_of(graph, reader->model->layers.items[i].value);
            input->as_long_as = (uint32_t)graph->row_sets.items[rows].leader;
        }
    }
}

static bool read_sections(struct reader *reader)
{
    struct mapping root;
    const yaml_node_t *node = document_root(&reader->document);
    if (node->type != YAML_MAPPING_NODE) {
        return FAIL_AT(&reader->document, node,
                       "a model file has the sections features:, layers: and heads:");
    }
    TRY(mapping_open(&root, &reader->document, node));
    TRY(mapping_check_keys(root, WORDS("features", "tables", "layers", "heads"), NULL));
    TRY(mapping_need(root, "features") && mapping_need(root, "heads"));
    reader->layers = mapping_find(root, "layers");
    TRY(read_features(reader, mapping_find(root, "features"), mapping_find(root, "tables")));
    TRY(read_layers(reader));
    TRY(read_heads(reader, mapping_find(root, "heads")));
    note_joined_sequences(reader);
    return true;
}

/* An error gives the line, but not the file. */
static bool describe(struct model *model, const char *text, struct inputs *inputs,
                     struct error *error)
{
    struct reader reader = {
        .model = model, .graph = &model->graph, .inputs = inputs, .error = error};
    inputs->model = text;
    TRY(graph_init(&model->graph, &model->schema, error));
    reader.places = json_object();
    bool ok = document_open(&reader.document, text, error) && read_sections(&reader);
    model->fingerprint = reader.document.fingerprint;
    document_close(&reader.document);
    json_decref(reader.places);
    return ok && graph_plan(&model->graph, error) && schema_check(&model->schema, error);
}

bool model_init_from_text(struct model *model, const struct model_settings *settings,
                          const struct optimizer_settings *optimizer, const char *text,
                          struct inputs *inputs, struct error *error)
{
    model_init_empty(model, settings, optimizer);
    return describe(model, text, inputs, error);
}

bool model_init_from_file(struct model *model, const struct model_settings *settings,
                          const struct optimizer_settings *optimizer, struct inputs *inputs,
                          struct error *error)
{
    model_init_empty(model, settings, optimizer);
    const char *text = read_text(settings->name, error);
    if (!text || !describe(model, text, inputs, error)) {
        return FAIL_WITHIN(error, "--model %s", settings->name);
    }
    return true;
}

bool model_init(struct model *model, const struct model_settings *settings,
                const struct optimizer_settings *optimizer, const struct feature_schema *features,
                struct error *error)
{
    if (!model_is_file(settings)) {
        return model_init_built_in(model, settings, optimizer, features, error);
    }
    model_init_empty(model, settings, optimizer);
    model->features = features;
    if (!features->inputs.model) {
        return FAIL(error, STATUS_INVALID, "its columns were laid out for a built-in model");
    }
    struct inputs inputs = {0};
    bool ok = describe(model, features->inputs.model, &inputs, error) &&
              inputs_match(&features->inputs, &inputs, error);
    inputs_close(&inputs);
    return ok;
}

struct source_path model_source_path(const struct model *model, size_t table)
{
    const char *source = model->table_sources.items[table];
    const char *slash = strrchr(model->settings->name, '/');
    int folder_bytes = slash && source[0] != '/' ? (int)(slash + 1 - model->settings->name) : 0;
    struct source_path path;
    text_format(path.text, sizeof path.text, "%.*s%s", folder_bytes, model->settings->name, source);
    return path;
}
