#include "common/model/row_layers.h"

#include "common/base/text.h"

/* Returns the table's position. */
static size_t add_table(struct model *model, const char *name, size_t group, size_t width,
                        struct initializer initializer)
{
    size_t index = model->schema.table_count;
    struct table_spec table = {.width = width, .initializer = initializer};
    text_format(table.name, sizeof table.name, "%s", name);
    schema_add_table(&model->schema, table, &model->failure);
    model->table_groups[index] = group;
    return index;
}

static const struct id_group *ids_of(const struct pass *pass, size_t table)
{
    return pass->buffers.ids[pass->model->table_groups[table]];
}

void pooling_declare(struct model *model, struct pooling *layer, const char *name, size_t group,
                     size_t width, struct initializer initializer)
{
    layer->table = add_table(model, name, group, width, initializer);
    layer->output = model_add_activation(model, width);
}

struct matrix pooling_forward(struct pass *pass, const struct pooling *layer)
{
    struct matrix y = pass_values(pass, layer->output);
    COMPUTE(pass, pool_forward, y, pass->buffers.rows[layer->table], ids_of(pass, layer->table));
    return y;
}

void pooling_backward(struct pass *pass, const struct pooling *layer, struct matrix dy)
{
    COMPUTE(pass, pool_backward, pass->buffers.row_gradients[layer->table], dy,
            ids_of(pass, layer->table));
}

void first_order_declare(struct model *model, struct first_order *layer)
{
    pooling_declare(model, &layer->ids, "first_order", 0, 1, (struct initializer){0});
    linear_declare(model, &layer->numbers,
                   (struct linear_spec){.name = "linear",
                                        .inputs = model->features->numbers,
                                        .outputs = 1,
                                        .input_axis = AXIS_NUMBERS});
}

void first_order_forward(struct pass *pass, const struct first_order *layer)
{
    COMPUTE(pass, add, pass_logits(pass), pooling_forward(pass, &layer->ids), 1);
    COMPUTE(pass, add, pass_logits(pass), linear_forward(pass, &layer->numbers, pass_numbers(pass)),
            1);
}

void first_order_backward(struct pass *pass, const struct first_order *layer)
{
    linear_backward(pass, &layer->numbers, pass_numbers(pass), NO_MATRIX, pass_logit_deltas(pass));
    pooling_backward(pass, &layer->ids, pass_logit_deltas(pass));
}

void embedding_declare(struct model *model, struct embedding *layer, size_t tail_width)
{
    const struct model_settings *settings = model->settings;
    layer->table = add_table(model, "embedding", 0, settings->dim,
                             (struct initializer){0, (float)settings->embedding_scale});
    layer->rows_width = model->features->slots[0] * settings->dim;
    layer->output = model_add_activation(model, layer->rows_width + tail_width);
    layer->output.axis = AXIS_EMBEDDED;
}

static struct matrix embedded_rows(const struct pass *pass, const struct embedding *layer)
{
    return matrix_columns(pass_values(pass, layer->output), 0, layer->rows_width);
}

static struct matrix embedded_deltas(const struct pass *pass, const struct embedding *layer)
{
    return matrix_columns(pass_deltas(pass, layer->output), 0, layer->rows_width);
}

void embedding_forward(struct pass *pass, const struct embedding *layer, struct matrix tail)
{
    COMPUTE(pass, embed_forward, embedded_rows(pass, layer), pass->buffers.rows[layer->table],
            ids_of(pass, layer->table));
    if (tail.values) {
        COMPUTE(pass, copy,
                matrix_columns(pass_values(pass, layer->output), layer->rows_width, tail.columns),
                tail);
    }
}

void embedding_backward(struct pass *pass, const struct embedding *layer)
{
    COMPUTE(pass, embed_backward, pass->buffers.row_gradients[layer->table],
            embedded_deltas(pass, layer), ids_of(pass, layer->table));
}

void fm_declare(struct model *model, struct fm *layer, const struct embedding *input)
{
    layer->input = input;
    layer->pairs_ids = model->features->slots[0] == 1 && model->features->ragged;
    layer->sums = model_add_activation(model, model->settings->dim);
    layer->scratch = model_add_activation(model, model->settings->dim);
}

void fm_forward(struct pass *pass, const struct fm *layer)
{
    size_t table = layer->input->table;
    struct matrix rows = embedded_rows(pass, layer->input);
    if (layer->pairs_ids) {
        COMPUTE(pass, id_fm_forward, pass_logits(pass), rows, pass->buffers.rows[table],
                ids_of(pass, table));
    } else {
        COMPUTE(pass, fm_forward, pass_logits(pass), pass_values(pass, layer->sums),
                pass_values(pass, layer->scratch), rows);
    }
}

void fm_backward(struct pass *pass, const struct fm *layer)
{
    size_t table = layer->input->table;
    struct matrix rows = embedded_rows(pass, layer->input);
    if (layer->pairs_ids) {
        COMPUTE(pass, id_fm_backward, pass->buffers.row_gradients[table], pass_logit_deltas(pass),
                rows, pass->buffers.rows[table], ids_of(pass, table));
    } else {
        COMPUTE(pass, fm_backward, embedded_deltas(pass, layer->input), pass_logit_deltas(pass),
                pass_values(pass, layer->sums), rows);
    }
}
