#include "common/model/file/reader.h"

#include <string.h>

#include "common/model/graph/operations.h"

static bool read_entry(struct reader *reader, const yaml_node_t *section,
                       const yaml_node_pair_t *pair, struct section_spec spec)
{
    struct document *document = &reader->document;
    struct entry entry = {.key = document_node(document, pair->key)};
    document->subject[0] = '\0';
    TRY(node_to_text(document, entry.key, "the name", spec.name_bytes, &entry.name));
    char printable[NAME_BYTES];
    text_format(printable, sizeof printable, "%s", entry.name);
    text_make_printable(printable);
    if (strcmp(printable, entry.name) != 0 || strcmp(entry.name, "<<") == 0) {
        return FAIL_AT(document, entry.key, "%s cannot be a name",
                       span_quote(span_of(printable)).text);
    }
    for (const yaml_node_pair_t *earlier = section->data.mapping.pairs.start; earlier < pair;
         earlier++) {
        const yaml_node_t *key = document_node(document, earlier->key);
        if (strcmp((const char *)key->data.scalar.value, entry.name) == 0) {
            return FAIL_AT(document, entry.key, "%s %s is already on line %zu", spec.noun,
                           entry.name, key->start_mark.line + 1);
        }
    }
    text_format(document->subject, sizeof document->subject, "%s %s", spec.noun, entry.name);
    TRY(mapping_open(&entry.settings, document, document_node(document, pair->value)));
    TRY(spec.read(reader, entry, spec.context));
    return reader_check_graph(reader, entry.key);
}

bool reader_read_section(struct reader *reader, const yaml_node_t *section,
                         struct section_spec spec)
{
    struct document *document = &reader->document;
    document->subject[0] = '\0';
    if (!section || node_is_empty(section)) {
        return true;
    }
    if (section->type != YAML_MAPPING_NODE) {
        return FAIL_AT(document, section,
                       "each %s is a line such as NAME: {key: value}, with no dash", spec.noun);
    }
    const yaml_node_pair_t *pairs = section->data.mapping.pairs.start;
    size_t count = (size_t)(section->data.mapping.pairs.top - pairs);
    if (count > spec.most) {
        return FAIL_AT(document, document_node(document, pairs[spec.most].key),
                       "the limit is %zu %ss", spec.most, spec.noun);
    }
    for (size_t i = 0; i < count; i++) {
        TRY(read_entry(reader, section, &pairs[i], spec));
    }
    document->subject[0] = '\0';
    return true;
}

bool reader_check_graph(struct reader *reader, const yaml_node_t *node)
{
    if (reader->graph->failed) {
        return FAIL_AT(&reader->document, node, "%s", reader->graph->error.message);
    }
    if (reader->graph->example_values > EXAMPLE_VALUES_MAX) {
        return FAIL_AT(&reader->document, node,
                       "the model is past its limit of %d values for one example",
                       EXAMPLE_VALUES_MAX);
    }
    return true;
}

const struct named_value *reader_find(const struct reader *reader, const char *name)
{
    const json_t *place = json_object_get(reader->places, name);
    return place ? &reader->model->layers.items[json_integer_value(place)] : NULL;
}

bool reader_add_name(struct reader *reader, struct entry entry, const char *type,
                     struct value value, size_t dense_count)
{
    struct named_value named = {.type = type, .value = value, .dense_count = dense_count};
    if (json_object_get(reader->places, entry.name)) {
        return FAIL_AT(&reader->document, entry.key, "a feature has that name already");
    }
    text_format(named.name, sizeof named.name, "%s", entry.name);
    json_t *place = json_integer((json_int_t)reader->model->layers.count);
    if (json_object_set_new_nocheck(reader->places, entry.name, place) != 0) {
        return FAIL(reader->error, STATUS_FAILED, "out of memory");
    }
    return ARRAY_PUSH(&reader->model->layers, named, reader->error);
}

static bool complain_of_name(struct reader *reader, const yaml_node_t *node, const char *name)
{
    struct document *document = &reader->document;
    const yaml_node_t *layers = reader->layers;
    size_t count = layers && layers->type == YAML_MAPPING_NODE
                       ? (size_t)(layers->data.mapping.pairs.top - layers->data.mapping.pairs.start)
                       : 0;
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *key = document_node(document, layers->data.mapping.pairs.start[i].key);
        if (key->type == YAML_SCALAR_NODE &&
            strcmp((const char *)key->data.scalar.value, name) == 0) {
            return FAIL_AT(document, node,
                           "it reads %s, from line %zu, but a layer can read only those above it",
                           name, key->start_mark.line + 1);
        }
    }
    struct suggestion suggestion = {.mistake = name};
    for (size_t i = 0; i < reader->model->layers.count; i++) {
        suggestion_offer(&suggestion, reader->model->layers.items[i].name);
    }
    return FAIL_AT(document, node, "there is no feature or layer %s%s",
                   span_quote(span_of(name)).text,
                   strchr(name, ',') ? "; a list needs brackets, as in [a, b]"
                                     : suggestion_hint(&suggestion).text);
}

struct operand operand_at(struct reader *reader, const struct operands *operands, size_t index)
{
    return (struct operand){operands->values.items[index], operands->names.items[index],
                            list_item(&reader->document, operands->node, index)};
}

bool reader_operands(struct reader *reader, struct mapping settings, const char *key,
                     struct operands *operands)
{
    struct document *document = &reader->document;
    *operands = (struct operands){.node = mapping_need(settings, key)};
    TRY(operands->node);
    size_t count = list_length(operands->node);
    if (count < 1 || count > LISTED_MAX) {
        return FAIL_AT(document, operands->node, "%s takes 1 to %d names, not %zu", key, LISTED_MAX,
                       count);
    }
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *item = list_item(document, operands->node, i);
        const char *name;
        TRY(node_to_text(document, item, key, DOCUMENT_BYTES_MAX, &name));
        const struct named_value *named = reader_find(reader, name);
        if (!named) {
            return complain_of_name(reader, item, name);
        }
        TRY(ARRAY_PUSH(&operands->values, named->value, reader->error));
        TRY(ARRAY_PUSH(&operands->names, name, reader->error));
        TRY(reader_need_same_rows(reader, operand_at(reader, operands, 0),
                                  operand_at(reader, operands, i)));
    }
    return true;
}

void operands_close(struct operands *operands)
{
    free(operands->values.items);
    free(operands->names.items);
}

bool reader_joined(struct reader *reader, struct mapping settings, const char *key,
                   struct operand *joined)
{
    struct operands operands;
    bool ok = reader_operands(reader, settings, key, &operands);
    if (ok) {
        *joined = (struct operand){
            op_concat(reader->graph, operands.values.items, operands.values.count),
            operands.values.count == 1 ? operands.names.items[0] : key, operands.node};
    }
    operands_close(&operands);
    return ok && reader_check_graph(reader, joined->node);
}

bool reader_is_sequence(const struct reader *reader, struct value value)
{
    return reader->graph->row_sets.items[graph_rows_of(reader->graph, value)].length > 0;
}

bool reader_need_same_rows(struct reader *reader, struct operand a, struct operand b)
{
    if (graph_join_rows(reader->graph, a.value, b.value)) {
        return true;
    }
    bool are_sequences = reader_is_sequence(reader, a.value) && reader_is_sequence(reader, b.value);
    return FAIL_AT(&reader->document, b.node, "%s is %s, but %s is %s; %s", a.name,
                   graph_shape(reader->graph, a.value).text, b.name,
                   graph_shape(reader->graph, b.value).text,
                   are_sequences ? "sequences that are joined need one length"
                                 : "put the sequence through a pool or attention layer first");
}

bool reader_need_same_width(struct reader *reader, struct operand a, struct operand b)
{
    return a.value.width == b.value.width ||
           FAIL_AT(&reader->document, b.node, "%s is %s, but %s is %s, and they need one width",
                   a.name, graph_shape(reader->graph, a.value).text, b.name,
                   graph_shape(reader->graph, b.value).text);
}

bool reader_need_sequence(struct reader *reader, struct operand operand, bool wanted)
{
    return reader_is_sequence(reader, operand.value) == wanted ||
           FAIL_AT(&reader->document, operand.node, "%s is %s, %s", operand.name,
                   graph_shape(reader->graph, operand.value).text,
                   wanted ? "and a sequence is needed here"
                          : "a sequence; put it through a pool or attention layer first");
}
