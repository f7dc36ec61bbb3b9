#include "serving/server/signature.h"

#include <assert.h>

#include "common/data/formats/dialect.h"

static struct column_use use_of_role(const struct feature_schema *features,
                                     const struct column *column)
{
    if (column->role == ROLE_CATEGORY) {
        return (struct column_use){.is_read = true,
                                   .as_text = true,
                                   .as_one = features->format->is_table && !column->multi};
    }
    bool is_vector = column->multi || column->width > 1;
    return (struct column_use){.is_read = column->role == ROLE_NUMBER,
                               .as_numbers = true,
                               .as_one = !is_vector,
                               .width = is_vector ? column->width : 0};
}

static void add_input(struct column_use *use, const struct input *input)
{
    use->is_read = true;
    use->as_numbers |= input_raw_numbers(input) > 0;
    use->as_text |= input_raw_numbers(input) == 0 || input->type == INPUT_TIME;
    use->as_one |= !input_lists_ids(input) && input->type != INPUT_VECTOR;
    use->width = input->type == INPUT_VECTOR ? input->length : use->width;
}

bool signature_find_uses(const struct feature_schema *features, struct column_uses *uses,
                         struct error *error)
{
    assert(features->columns.count > 0);
    TRY(ARRAY_RESIZE(uses, features->columns.count, error));
    for (size_t c = 0; c < uses->count; c++) {
        uses->items[c] = feature_schema_has_inputs(features)
                             ? (struct column_use){0}
                             : use_of_role(features, &features->columns.items[c]);
    }
    struct dialect dialect = dialect_of("", features, FOR_PREDICTION);
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input *input = &features->inputs.list.items[i];
        for (size_t c = 0; dialect_reads_input(&dialect, input) && c < input->columns.count; c++) {
            add_input(&uses->items[features->layout.bindings[i].columns[c]], input);
        }
    }
    return true;
}

const char *signature_output_name(const struct served_model *model, size_t head)
{
    return feature_schema_has_inputs(&model->saved.features)
               ? model->saved.model.heads.items[head].name
               : "probability";
}

static bool list_inputs(const struct feature_schema *features, const struct column_uses *uses,
                        struct model_metadata *metadata, struct error *error)
{
    for (size_t c = 0; c < uses->count; c++) {
        struct column_use use = uses->items[c];
        struct tensor_metadata input = {.type = use.as_text ? TENSOR_BYTES : TENSOR_FP64,
                                        .width = use.as_text ? 1 : MAX(use.width, 1)};
        text_format(input.name, sizeof input.name, "%s", features->columns.items[c].name);
        TRY(!use.is_read || ARRAY_PUSH(&metadata->inputs, input, error));
    }
    return true;
}

bool model_metadata_list(const struct served_model *model, struct model_metadata *metadata,
                         struct error *error)
{
    for (size_t h = 0; h < model->outputs.count; h++) {
        struct tensor_metadata output = {.type = TENSOR_FP64, .width = 1};
        text_format(output.name, sizeof output.name, "%s", signature_output_name(model, h));
        TRY(ARRAY_PUSH(&metadata->outputs, output, error));
    }
    const struct feature_schema *features = &model->saved.features;
    struct column_uses uses = {0};
    bool ok = signature_find_uses(features, &uses, error) &&
              list_inputs(features, &uses, metadata, error);
    free(uses.items);
    return ok;
}

void model_metadata_close(struct model_metadata *metadata)
{
    free(metadata->inputs.items);
    free(metadata->outputs.items);
    *metadata = (struct model_metadata){0};
}
