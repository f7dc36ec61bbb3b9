/* The section `heads`. */
#include <string.h>

#include "common/model/file/reader.h"
#include "common/model/graph/operations.h"

static bool add_up(struct reader *reader, const struct operands *operands, struct value *sum)
{
    for (size_t i = 0; i < operands->values.count; i++) {
        struct operand term = operand_at(reader, operands, i);
        TRY(reader_need_sequence(reader, term, false));
        if (term.value.width != 1) {
            return FAIL_AT(
                &reader->document, term.node,
                "%s is %s, but a head takes [examples, 1]; add a linear layer with units: 1",
                term.name, graph_shape(reader->graph, term.value).text);
        }
        *sum = i == 0 ? term.value : op_add(reader->graph, *sum, term.value);
    }
    return true;
}

static bool read_input(struct reader *reader, struct mapping settings, struct value *sum)
{
    struct operands operands;
    bool ok =
        reader_operands(reader, settings, "input", &operands) && add_up(reader, &operands, sum);
    operands_close(&operands);
    return ok;
}

static bool read_label(struct reader *reader, struct entry entry, struct head *head)
{
    struct inputs *inputs = reader->inputs;
    const char *column = "";
    int logs = 0;
    TRY(mapping_need(entry.settings, "label") &&
        mapping_text(entry.settings, "label", COLUMN_NAME_BYTES, &column));
    TRY(mapping_choice(entry.settings, "transform", WORDS("none", "log"), &logs));
    head->label = inputs->labels++;
    struct input label = {.type = head->type == HEAD_BINARY ? INPUT_LABEL : INPUT_TARGET,
                          .length = 1,
                          .as_long_as = (uint32_t)inputs->list.count,
                          .transform = logs ? TRANSFORM_LOG : TRANSFORM_NONE,
                          .place = (uint32_t)head->label};
    memcpy(label.name, head->name, sizeof label.name);
    TRY(ARRAY_PUSH(&inputs->list, label, reader->error));
    return strings_add(&inputs->list.items[inputs->list.count - 1].columns, column, strlen(column),
                       reader->error);
}

/* Multiplies the probability by that of the head that it is given, if there is one. */
static bool read_given(struct reader *reader, struct mapping settings, struct value *logit)
{
    const struct heads *heads = &reader->model->heads;
    struct suggestion suggestion = {0};
    TRY(mapping_text(settings, "given", NAME_BYTES, &suggestion.mistake));
    if (!suggestion.mistake) {
        return true;
    }
    for (const struct head *head = heads->items; head < heads->items + heads->count; head++) {
        if (head->type == HEAD_BINARY && strcmp(head->name, suggestion.mistake) == 0) {
            *logit = op_joint_logit(reader->graph, *logit, head->result);
            return true;
        }
        if (head->type == HEAD_BINARY) {
            suggestion_offer(&suggestion, head->name);
        }
    }
    return FAIL_AT(&reader->document, mapping_find(settings, "given"),
                   "no binary head above it is named %s%s",
                   span_quote(span_of(suggestion.mistake)).text, suggestion_hint(&suggestion).text);
}

static bool read_supervised(struct reader *reader, struct entry entry, double weight,
                            struct head *head)
{
    bool is_binary = head->type == HEAD_BINARY;
    struct value x = {0};
    TRY(mapping_check_keys(entry.settings, WORDS("type", "input", "label", "loss_weight"),
                           is_binary ? WORDS("given") : WORDS("transform")));
    TRY(read_input(reader, entry.settings, &x));
    TRY(read_given(reader, entry.settings, &x));
    TRY(read_label(reader, entry, head));
    head->result = op_result(reader->graph, x);
    (is_binary ? op_binary_loss : op_squared_loss)(reader->graph, x, head->label, weight);
    return true;
}

static bool read_id(struct reader *reader, struct mapping settings, struct head *head)
{
    const struct inputs *inputs = reader->inputs;
    struct suggestion suggestion = {.mistake = ""};
    TRY(mapping_need(settings, "id") &&
        mapping_text(settings, "id", NAME_BYTES, &suggestion.mistake));
    for (head->id_input = 0; head->id_input < inputs->list.count; head->id_input++) {
        const struct input *input = &inputs->list.items[head->id_input];
        if (input->type != INPUT_CATEGORY && input->type != INPUT_CROSS) {
            continue;
        }
        if (strcmp(input->name, suggestion.mistake) == 0) {
            return true;
        }
        suggestion_offer(&suggestion, input->name);
    }
    return FAIL_AT(&reader->document, mapping_find(settings, "id"),
                   "there is no category feature %s%s",
                   span_quote(span_of(suggestion.mistake)).text, suggestion_hint(&suggestion).text);
}

static bool read_retrieval(struct reader *reader, struct entry entry, double weight,
                           struct head *head)
{
    struct graph *graph = reader->graph;
    struct mapping settings = entry.settings;
    struct operand query;
    struct operand item;
    double temperature = 1;
    TRY(mapping_check_keys(
        settings, WORDS("type", "query", "item", "id", "temperature", "loss_weight"), NULL));
    TRY(reader_joined(reader, settings, "query", &query) &&
        reader_need_sequence(reader, query, false));
    TRY(reader_joined(reader, settings, "item", &item) &&
        reader_need_sequence(reader, item, false));
    TRY(reader_need_same_width(reader, query, item));
    TRY(mapping_number(settings, "temperature", 1e-6, 1e6, &temperature));
    TRY(read_id(reader, settings, head));

    const struct input *id = &reader->inputs->list.items[head->id_input];
    struct table_spec frequencies = {.width = 1,
                                     .rule = {.optimizer = optimizer_find("sgd"), .lr = 1}};
    text_format(frequencies.name, sizeof frequencies.name, "%s.frequency", entry.name);
    frequencies.memory_share = graph->schema->tables[id->group].memory_share;
    head->frequencies = graph_add_table(graph, frequencies, id->group);
    struct value queries = op_scale(graph, query.value, 1 / temperature);
    head->result = op_result(graph, op_dot(graph, queries, item.value));
    head->queries = op_result(graph, queries);
    head->items = op_result(graph, item.value);
    op_retrieval_loss(
        graph, (struct retrieval_spec){queries, item.value, head->frequencies, id->place, weight});
    return strings_add(&reader->model->table_sources, "", 0, reader->error);
}

static bool read_head(struct reader *reader, struct entry entry, void *unused)
{
    (void)unused;
    int type = HEAD_BINARY;
    double weight = 1;
    if (strchr(entry.name, ',')) {
        return FAIL_AT(&reader->document, entry.key, "a head's name cannot hold a comma");
    }
    TRY(mapping_choice(entry.settings, "type", WORDS("binary", "regression", "retrieval"), &type));
    TRY(mapping_number(entry.settings, "loss_weight", 0, 1e38, &weight));
    struct head head = {.type = (enum head_type)type};
    text_format(head.name, sizeof head.name, "%s", entry.name);
    TRY(type == HEAD_RETRIEVAL ? read_retrieval(reader, entry, weight, &head)
                               : read_supervised(reader, entry, weight, &head));
    return ARRAY_PUSH(&reader->model->heads, head, reader->error);
}

bool read_heads(struct reader *reader, const yaml_node_t *heads)
{
    TRY(reader_read_section(
        reader, heads,
        (struct section_spec){"head", HEADS_MAX, LAYER_NAME_BYTES, read_head, NULL}));
    return reader->model->heads.count > 0 ||
           FAIL_AT(&reader->document, heads, "a model needs at least one head");
}
