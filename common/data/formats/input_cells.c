/* A column may serve several inputs, and a cross needs several columns. So a format only notes
 * where each column's values are, and the inputs are read afterwards, in their own order.
 *
 * A list reaches read_ids() or read_vector() as its items, whether a table had them in one cell or
 * the format keeps them apart, as Paddle's do. What a value then becomes is in values.h. */
#include "common/data/formats/input_cells.h"

#include <inttypes.h>

#include "common/data/features/values.h"
#include "common/data/formats/list_cell.h"
#include "common/data/formats/time_cell.h"

/* A column with no value reads as a missing one. */
static bool find_only_cell(const struct example *example, size_t column, struct cell *cell,
                           struct error *error)
{
    const struct noted_cell *latest = example_latest_cell(example, column);
    *cell = latest->cell;
    if (latest->count > 1) {
        return FAIL(error, STATUS_INVALID, "it has %" PRIu32 " values, not 1", latest->count);
    }
    return true;
}

/* Sets example->items. */
static bool find_items(struct example *example, const struct feature_schema *features,
                       const struct input *input, size_t column, struct error *error)
{
    const struct noted_cell *noted = example_latest_cell(example, column);
    struct cells *items = &example->items;
    if (features->format->is_table) {
        return input->type == INPUT_VECTOR
                   ? cell_split_numbers(noted->cell, input->separator, items, error)
                   : cell_split_ids(noted->cell, feature_schema_separator(features, input), true,
                                    items, error);
    }
    TRY(ARRAY_RESIZE(items, noted->count, error));
    for (; noted->count > 0; noted = &example->cells.items[noted->previous]) {
        items->items[noted->count - 1] = noted->cell;
    }
    return true;
}

static inline bool spell(const struct cell *cell, struct chars *scratch, struct span *category,
                         struct error *error)
{
    *category = cell->text;
    return cell->is_spelt || cell_to_category(*cell, scratch, category, error);
}

static bool read_number(struct cell cell, double *number, struct error *error)
{
    bool is_simple = cell.decimal == '.' && cell.kind == CELL_TEXT && !cell.missing &&
                     span_to_double(cell.text, number) && fabs(*number) <= FLT_MAX;
    return is_simple || cell_to_number(cell, number, error);
}

static bool read_number_or_time(const struct input *input, struct cell cell, double *number,
                                struct error *error)
{
    return input->type == INPUT_TIME ? cell_to_time(cell, number, error)
                                     : read_number(cell, number, error);
}

static bool add_id(struct example *example, size_t input, uint64_t key, struct error *error)
{
    example->input_ids.items[input].count = 1;
    return example_add_feature(example, (struct feature){key, (uint32_t)input, 1}, error);
}

static bool read_ids(struct example *example, const struct feature_schema *features, size_t i,
                     struct error *error)
{
    const struct input *input = &features->inputs.list.items[i];
    uint64_t seed = features->layout.bindings[i].seed;
    size_t count = example->items.count;
    size_t kept = input->type == INPUT_SEQUENCE ? MIN(count, input->length) : count;
    size_t first = example->features.count;
    if (first + kept > EXAMPLE_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the example has more than %d ids", EXAMPLE_IDS_MAX);
    }
    TRY(ARRAY_RESIZE(&example->features, first + kept, error));
    for (size_t k = 0; k < kept; k++) {
        struct cell *item = &example->items.items[count - kept + k];
        float value = 1;
        struct span category;
        TRY(!input->weighted || cell_take_weight(item, &value, error));
        TRY(spell(item, &example->spelling, &category, error));
        example->features.items[first + k] =
            (struct feature){category_key(seed, category), (uint32_t)i, value};
    }
    for (size_t k = 0; input->type == INPUT_LIST && input->means && k < kept; k++) {
        example->features.items[first + k].value /= (float)kept;
    }
    example->input_ids.items[i].count = (uint32_t)kept;
    example->input_ids.items[i].written = (uint32_t)count;
    return true;
}

static bool read_vector(const struct input *input, const struct cells *items, double *numbers,
                        struct error *error)
{
    if (items->count > 0 && items->count != input->length) {
        return FAIL(error, STATUS_INVALID, "it has %zu number%s, but the size of %s is %" PRIu32,
                    items->count, text_plural(items->count), input->name, input->length);
    }
    for (size_t j = 0; j < items->count; j++) {
        TRY(read_number(items->items[j], &numbers[j], error));
    }
    return true;
}

static bool read_label(const struct input *input, struct cell cell, const struct label_rule *rule,
                       float *label, struct error *error)
{
    double number;
    *label = NAN;
    if (cell_is_missing(cell)) {
        return true;
    }
    if (input->type == INPUT_LABEL) {
        return label_read(rule, cell, label, error);
    }
    TRY(read_number(cell, &number, error));
    return input_target(input, number, label, error);
}

/* Of a category or a cross. On failure *column is the one at fault. */
static bool read_categories(struct example *example, const struct feature_schema *features,
                            size_t i, size_t *column, struct error *error)
{
    const struct input_binding *binding = &features->layout.bindings[i];
    uint64_t id = binding->seed;
    for (size_t c = 0; c < features->inputs.list.items[i].columns.count; c++) {
        struct cell cell;
        struct span category;
        *column = binding->columns[c];
        TRY(find_only_cell(example, *column, &cell, error));
        TRY(spell(&cell, &example->spelling, &category, error));
        TRY(!features->keeps_crossed || features->inputs.list.items[i].type != INPUT_CROSS ||
            crossed_add(&example->crossed, category, error));
        id = cross_extend(id, category);
    }
    return add_id(example, i, key_of_id(id), error);
}

static bool read_input(struct example *example, const struct feature_schema *features, size_t i,
                       size_t *column, struct error *error)
{
    const struct input *input = &features->inputs.list.items[i];
    const struct input_binding *binding = &features->layout.bindings[i];
    if (input->type == INPUT_CATEGORY || input->type == INPUT_CROSS) {
        return read_categories(example, features, i, column, error);
    }
    if (input_lists_ids(input)) {
        TRY(find_items(example, features, input, *column, error));
        return read_ids(example, features, i, error);
    }
    if (input->type == INPUT_VECTOR) {
        TRY(find_items(example, features, input, *column, error));
        return read_vector(input, &example->items, example->numbers.items + binding->raw, error);
    }
    struct cell cell;
    TRY(find_only_cell(example, *column, &cell, error));
    if (input_is_label(input)) {
        float *label = &example->labels.items[input->place];
        TRY(read_label(input, cell, &features->label, label, error));
        return input->type == INPUT_TARGET ||
               label_settle(&features->label, label, example->weight, error);
    }
    double *number = &example->numbers.items[binding->raw];
    TRY(read_number_or_time(input, cell, number, error));
    return input->type == INPUT_NUMBER ||
           add_id(example, i, input_number_key(input, binding->seed, *number), error);
}

/* The numbers of a cleared example are missing already. */
static bool leave_missing(struct example *example, const struct feature_schema *features, size_t i,
                          struct error *error)
{
    const struct input *input = &features->inputs.list.items[i];
    if (input_is_label(input)) {
        example->labels.items[input->place] = NAN;
    }
    uint64_t key = category_key(features->layout.bindings[i].seed, span_of(""));
    return !input_has_ids(input) || input_lists_ids(input) || add_id(example, i, key, error);
}

/* Compares a sequence with the last one of its join that was read. */
static bool check_join(struct example *example, const struct feature_schema *features, size_t i,
                       struct error *error)
{
    struct input_ids *ids = example->input_ids.items;
    struct input_ids *first = &ids[features->layout.bindings[i].first_joined];
    size_t other = first->last_joined == NO_INPUT ? i : first->last_joined;
    first->last_joined = (uint32_t)i;
    if (ids[other].written != ids[i].written) {
        return FAIL(error, STATUS_INVALID,
                    "the sequences %s and %s are joined, but have %" PRIu32 " and %" PRIu32 " ids",
                    features->inputs.list.items[other].name, features->inputs.list.items[i].name,
                    ids[other].written, ids[i].written);
    }
    return true;
}

/* Flattened, the hash is inlined. */
__attribute__((flatten)) static bool read_inputs(const struct dialect *dialect, const bool *skipped,
                                                 struct example *example, struct error *error)
{
    const struct feature_schema *features = dialect->features;
    const struct inputs *inputs = &features->inputs;
    TRY(ARRAY_RESIZE(&example->input_ids, inputs->list.count, error));
    TRY(ARRAY_RESIZE(&example->labels, inputs->labels, error));
    example->crossed.text.count = example->crossed.ends.count = 0;
    for (size_t i = 0; i < inputs->list.count; i++) {
        const struct input *input = &inputs->list.items[i];
        size_t column = features->layout.bindings[i].columns[0];
        if (skipped && skipped[i]) {
            continue;
        }
        example->input_ids.items[i] =
            (struct input_ids){(uint32_t)example->features.count, .last_joined = NO_INPUT};
        if (!dialect_reads_input(dialect, input)) {
            TRY(leave_missing(example, features, i, error));
        } else if (!read_input(example, features, i, &column, error)) {
            return FAIL_WITHIN(error, "column %s", features->columns.items[column].name);
        } else if (input->type == INPUT_SEQUENCE) {
            TRY(check_join(example, features, i, error));
        }
    }
    example->label = inputs->labels == 1 ? example->labels.items[0] : NAN;
    return true;
}

/* Data to evaluate on may lack the weight. */
static bool read_weight(const struct dialect *dialect, struct example *example, struct error *error)
{
    const struct feature_schema *features = dialect->features;
    const struct noted_cell *noted =
        example_latest_cell(example, (size_t)(features->weight - features->columns.items));
    return noted->count == 0 || dialect->purpose == FOR_PREDICTION ||
           example_read_weight(example, noted->cell, error);
}

static bool read_group(const struct feature_schema *features, struct example *example,
                       struct error *error)
{
    struct cell cell;
    struct span category;
    TRY(find_only_cell(example, (size_t)(features->group - features->columns.items), &cell, error));
    TRY(spell(&cell, &example->spelling, &category, error));
    example->group = category_key(features->group->seed, category);
    return true;
}

bool input_cells_read(const struct dialect *dialect, struct example *example, struct error *error)
{
    const struct feature_schema *features = dialect->features;
    if (features->weight && !read_weight(dialect, example, error)) {
        return FAIL_WITHIN(error, "column %s", features->weight->name);
    }
    if (features->group && !read_group(features, example, error)) {
        return FAIL_WITHIN(error, "column %s", features->group->name);
    }
    return read_inputs(dialect, NULL, example, error);
}

bool input_cells_read_some(const struct dialect *dialect, const bool *skipped,
                           struct example *example, struct error *error)
{
    return read_inputs(dialect, skipped, example, error);
}

static struct cell cell_of_value(struct span value, const struct strings *missing)
{
    return (struct cell){span_trim(value), .decimal = '.', .missing = missing};
}

bool input_key(const struct input *input, const struct strings *missing, const struct span *values,
               size_t count, uint64_t *key, struct error *error)
{
    if (count != input->columns.count) {
        return FAIL(error, STATUS_INVALID, "%s takes %zu value%s at a time, not %zu", input->name,
                    input->columns.count, text_plural(input->columns.count), count);
    }
    uint64_t id = input_seed(input);
    if (input->type == INPUT_BUCKET || input->type == INPUT_TIME) {
        double number;
        TRY(read_number_or_time(input, cell_of_value(values[0], missing), &number, error));
        *key = input_number_key(input, id, number);
        return true;
    }
    struct chars scratch = {0};
    bool ok = true;
    for (size_t c = 0; ok && c < count; c++) {
        struct span category;
        ok = cell_to_category(cell_of_value(values[c], missing), &scratch, &category, error);
        id = cross_extend(id, category);
    }
    free(scratch.items);
    *key = key_of_id(id);
    return ok;
}
