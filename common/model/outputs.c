#include "common/model/outputs.h"

#include <string.h>

#include "common/model/file/document.h"
#include "common/model/graph/operations.h"
#include "common/model/graph/plan.h"

static struct output take_head(struct model *model, const struct head *head)
{
    model->graph.buffers.items[head->result.buffer].is_result = true;
    return (struct output){head->result, head->type == HEAD_BINARY};
}

static bool take_layer(struct output *output, struct graph *graph, const struct named_value *layer,
                       struct error *error)
{
    if (graph_rows_of(graph, layer->value) != ROWS_OF_EXAMPLES) {
        return FAIL(error, STATUS_INVALID,
                    "%s is a sequence, %s, and an output has one vector for each example",
                    layer->name, graph_shape(graph, layer->value).text);
    }
    *output = (struct output){.value = op_result(graph, layer->value)};
    return true;
}

static bool take_named(struct output *output, struct model *model, const char *name,
                       struct error *error)
{
    struct suggestion suggestion = {.mistake = name};
    for (size_t h = 0; h < model->heads.count; h++) {
        if (strcmp(model->heads.items[h].name, name) == 0) {
            *output = take_head(model, &model->heads.items[h]);
            return true;
        }
        suggestion_offer(&suggestion, model->heads.items[h].name);
    }
    for (size_t i = 0; i < model->layers.count; i++) {
        if (strcmp(model->layers.items[i].name, name) == 0) {
            return take_layer(output, &model->graph, &model->layers.items[i], error);
        }
        suggestion_offer(&suggestion, model->layers.items[i].name);
    }
    if (model->layers.count == 0) {
        return FAIL(error, STATUS_INVALID, "a built-in model has only the output %s",
                    model->heads.items[0].name);
    }
    return FAIL(error, STATUS_INVALID, "the model has no head, layer or feature %s%s",
                span_quote(span_of(name)).text, suggestion_hint(&suggestion).text);
}

/* Joined sequences share their rows, so all of them are read if one is. */
static void mark_unused(struct inputs *inputs, const struct model *model)
{
    struct input *list = inputs->list.items;
    size_t features = inputs->list.count - inputs->labels;
    for (size_t i = 0; i < features; i++) {
        list[i].unused = !model_needs(model, model->layers.items[i].value);
    }
    for (size_t i = 0; i < features; i++) {
        if (list[i].type == INPUT_SEQUENCE) {
            list[list[i].as_long_as].unused &= list[i].unused;
        }
    }
    for (size_t i = 0; i < features; i++) {
        if (list[i].type == INPUT_SEQUENCE) {
            list[i].unused = list[list[i].as_long_as].unused;
        }
    }
}

bool outputs_choose(struct outputs *outputs, struct model *model, struct inputs *inputs,
                    const struct strings *names, struct error *error)
{
    for (size_t b = 0; b < model->graph.buffers.count; b++) {
        model->graph.buffers.items[b].is_result = false;
    }
    for (size_t h = 0; names->count == 0 && h < model->heads.count; h++) {
        TRY(ARRAY_PUSH(outputs, take_head(model, &model->heads.items[h]), error));
    }
    for (size_t i = 0; i < names->count; i++) {
        struct output output;
        TRY(take_named(&output, model, names->items[i], error));
        TRY(ARRAY_PUSH(outputs, output, error));
    }
    TRY(graph_plan(&model->graph, error));
    mark_unused(inputs, model);
    return true;
}

bool outputs_collect(const struct outputs *outputs, const struct pass *pass, struct floats *values,
                     struct error *error)
{
    values->count = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        struct matrix result = pass_result(pass, outputs->items[i].value);
        TRY(ARRAY_APPEND(values, result.values, result.rows * result.columns, error));
    }
    return true;
}
