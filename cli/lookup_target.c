#include "cli/lookup_target.h"

#include <inttypes.h>

#include "common/data/features/values.h"
#include "common/data/formats/input_cells.h"
#include "common/model/file/document.h"

/* By its own name, else by its table's, else by its column's. */
static const struct input *find_input(const struct inputs *inputs, const char *name)
{
    for (size_t way = 0; way < 3; way++) {
        for (size_t i = 0; i < inputs->list.count - inputs->labels; i++) {
            const struct input *input = &inputs->list.items[i];
            const char *names[] = {input->name, input->table, input->columns.items[0]};
            bool counts = way < 2 || (input->columns.count == 1 && input_has_ids(input));
            if (counts && strcmp(names[way], name) == 0) {
                return input;
            }
        }
    }
    return NULL;
}

static bool find_feature(struct lookup_target *target, const char *name, struct error *error)
{
    const struct inputs *inputs = &target->saved->features.inputs;
    target->input = find_input(inputs, name);
    if (!target->input) {
        struct suggestion suggestion = {.mistake = name};
        for (size_t i = 0; i < inputs->list.count; i++) {
            if (input_has_ids(&inputs->list.items[i])) {
                suggestion_offer(&suggestion, inputs->list.items[i].name);
            }
        }
        return FAIL(error, STATUS_INVALID, "the model has no feature or table %s%s",
                    span_quote(span_of(name)).text, suggestion_hint(&suggestion).text);
    }
    target->table = target->input->group;
    return input_has_ids(target->input) ||
           FAIL(error, STATUS_INVALID, "%s is a %s, and has no embeddings", name,
                INPUT_TYPE_NAMES[target->input->type]);
}

static bool find_column(struct lookup_target *target, const char *name, struct error *error)
{
    const struct feature_schema *features = &target->saved->features;
    const struct column *column = target->column = feature_schema_find(features, span_of(name));
    if (!column) {
        struct suggestion suggestion = {.mistake = name};
        for (size_t i = 0; i < features->columns.count; i++) {
            suggestion_offer(&suggestion, features->columns.items[i].name);
        }
        return FAIL(error, STATUS_INVALID, "the model has no column %s%s",
                    span_quote(span_of(name)).text, suggestion_hint(&suggestion).text);
    }
    if (!column_has_slot(column)) {
        return FAIL(error, STATUS_INVALID, "%s has no embeddings, as its role is \"%s\"", name,
                    ROLE_NAMES[column->role]);
    }
    /* The vectors come after the first-order weights, which are all that lr has. */
    const struct indexes *groups = &target->saved->model.graph.table_groups;
    for (size_t t = 0; t < groups->count; t++) {
        bool reads = groups->items[t] == (features->groups_apart ? column->slot : 0);
        target->table = reads ? t : target->table;
    }
    return true;
}

static bool find_table(struct lookup_target *target, const char *name, struct error *error)
{
    const struct schema *schema = &target->saved->schema;
    struct suggestion suggestion = {.mistake = name};
    for (target->table = 0; target->table < schema->table_count; target->table++) {
        if (strcmp(schema->tables[target->table].name, name) == 0) {
            return true;
        }
        suggestion_offer(&suggestion, schema->tables[target->table].name);
    }
    return FAIL(error, STATUS_INVALID, "the model has no table %s%s",
                span_quote(span_of(name)).text, suggestion_hint(&suggestion).text);
}

bool lookup_target_find(struct lookup_target *target, const struct saved_model *saved,
                        const char *name, struct error *error)
{
    *target = (struct lookup_target){.saved = saved};
    if (saved->own_model) {
        return find_table(target, name, error);
    }
    return feature_schema_has_inputs(&saved->features) ? find_feature(target, name, error)
                                                       : find_column(target, name, error);
}

static bool feature_key(const struct feature_schema *features, const struct input *input,
                        struct span value, uint64_t *key, struct error *error)
{
    struct span parts[CROSSED_COLUMNS_MAX + 1] = {value};
    size_t count = input->type != INPUT_CROSS;
    while (input->type == INPUT_CROSS && count < COUNT_OF(parts) &&
           span_split(&value, ',', &parts[count])) {
        count++;
    }
    return input_key(input, feature_schema_missing(features), parts, count, key, error);
}

static bool read_id(struct span value, uint64_t *id, struct error *error)
{
    return span_to_unsigned(value, id) ||
           FAIL(error, STATUS_INVALID, "this model's ids are whole numbers");
}

/* docs/scoring.md has each format's rule. */
static bool column_key(const struct feature_schema *features, const struct column *column,
                       struct span value, uint64_t *key, struct error *error)
{
    const struct format *format = features->format;
    struct cell cell = {value, .decimal = '.', .missing = feature_schema_missing(features)};
    uint64_t id;
    if (column->role == ROLE_NUMBER) {
        double number;
        TRY(cell_to_number(cell, &number, error));
        *key = bucket_key(column->seed, &column->statistics, number);
    } else if (format == &FORMAT_CTR) {
        TRY(read_id(value, &id, error));
        *key = key_of_id(features->groups_apart ? id : id ^ column->seed);
    } else if (format == &FORMAT_LIBSVM || format == &FORMAT_LIBFFM) {
        char digits[24];
        TRY(read_id(value, &id, error));
        text_format(digits, sizeof digits, "%" PRIu64, id);
        *key = category_key(column->seed, span_of(digits));
    } else {
        struct chars scratch = {0};
        bool ok = (format == &FORMAT_VW && span_is_ascii(value)) ||
                  cell_to_category(cell, &scratch, &value, error);
        *key = ok ? category_key(column->seed, value) : 0;
        free(scratch.items);
        return ok;
    }
    return true;
}

bool lookup_target_key(const struct lookup_target *target, struct span value, uint64_t *key,
                       struct error *error)
{
    value = span_trim(value);
    if (target->input) {
        return feature_key(&target->saved->features, target->input, value, key, error);
    }
    if (target->column) {
        return column_key(&target->saved->features, target->column, value, key, error);
    }
    uint64_t id;
    TRY(read_id(value, &id, error));
    *key = key_of_id(id);
    return true;
}
