/* Each example starts as a copy of what the repeated inputs gave, so those are hashed once. Cells
 * are packed before they are read, since a model file's features read them only after all have been
 * noted. */
#include "serving/server/row_reader.h"

#include "common/data/formats/input_cells.h"

static bool pack_words(struct span text, struct chars *packed, struct error *error)
{
    for (struct span word; span_next_word(&text, &word);) {
        TRY(packed_cell_add(packed, (struct cell){.text = word}, error));
    }
    return true;
}

/* An id becomes text, so NaN pads a list of ids, while it keeps its place in a vector. */
static bool pack_item(struct bound_input *input, struct chars *packed, struct error *error)
{
    struct value_buffer buffer;
    struct real_text digits;
    struct cell item = tensor_next_cell(input->tensor->type, &input->next, &buffer);
    TRY(input->holds_numbers || cell_make_text(&item, &digits, error));
    return packed_list_add(packed, item, error);
}

/* Outside a table, every cell is a list of words. */
static bool pack_cell(struct bound_input *input, bool is_table, struct chars *packed,
                      struct error *error)
{
    enum tensor_type type = input->tensor->type;
    size_t width = tensor_width(input->tensor);
    struct value_buffer buffer;
    if (is_table && width == 1) {
        return packed_cell_add(packed, tensor_next_cell(type, &input->next, &buffer), error);
    }
    size_t start = packed->count;
    TRY(packed_cell_add(packed, (struct cell){0}, error));
    for (size_t i = 0; i < width; i++) {
        if (type == TENSOR_BYTES && !is_table) {
            TRY(pack_words(tensor_next_text(&input->next), packed, error));
        } else {
            TRY(pack_item(input, packed, error));
        }
    }
    packed_list_end(packed, start);
    return true;
}

static bool add_cell(struct row_reader *reader, const struct bound_input *input, struct cell cell,
                     struct error *error)
{
    const struct dialect *dialect = &reader->dialect;
    if (dialect->format->is_table) {
        if (!dialect_add_cell(dialect, &reader->example, input->column, 0, cell, error)) {
            return FAIL_WITHIN(error, "column %s", input->column->name);
        }
        return true;
    }
    reader->items.count = 0;
    while (cell.text.length > 0) {
        TRY(ARRAY_PUSH(&reader->items, packed_cell_next(&cell.text, NULL), error));
    }
    struct span name = input->column ? span_of(input->column->name) : input->tensor->name;
    return dialect->format->add_items(name, &reader->items, dialect, &reader->example, error);
}

/* Of the inputs that are repeated, or of the others. */
static bool add_cells(struct row_reader *reader, struct bound_inputs *inputs, bool repeated,
                      struct error *error)
{
    struct chars *packed = repeated ? &reader->repeated : &reader->varying;
    struct bound_input *list = inputs->list.items;
    packed->count = 0;
    for (size_t i = 0; i < inputs->list.count; i++) {
        if (list[i].is_repeated == repeated &&
            !pack_cell(&list[i], reader->dialect.format->is_table, packed, error)) {
            return FAIL_WITHIN(error, "input %s", span_quote(list[i].tensor->name).text);
        }
    }
    struct span rest = {packed->items, packed->count};
    for (size_t i = 0; i < inputs->list.count; i++) {
        TRY(list[i].is_repeated != repeated ||
            add_cell(reader, &list[i], packed_cell_next(&rest, NULL), error));
    }
    return true;
}

/* A feature varies if one of its columns does, or a sequence that it is joined with. */
static void find_varying(const struct feature_schema *features, const struct bound_inputs *inputs,
                         bool *varies)
{
    bool column_varies[COLUMNS_MAX] = {false};
    for (size_t i = 0; i < inputs->list.count; i++) {
        const struct bound_input *input = &inputs->list.items[i];
        column_varies[input->column - features->columns.items] = !input->is_repeated;
    }
    const struct input *list = features->inputs.list.items;
    const struct input_binding *bindings = features->layout.bindings;
    memset(varies, 0, features->inputs.list.count * sizeof *varies);
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        size_t first = list[i].type == INPUT_SEQUENCE ? bindings[i].first_joined : i;
        for (size_t c = 0; c < list[i].columns.count; c++) {
            varies[first] |= column_varies[bindings[i].columns[c]];
        }
    }
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        varies[i] = varies[list[i].type == INPUT_SEQUENCE ? bindings[i].first_joined : i];
    }
}

static bool read_fixed_features(struct row_reader *reader, const struct bound_inputs *inputs,
                                struct error *error)
{
    const struct feature_schema *features = reader->dialect.features;
    bool varies[INPUTS_MAX];
    find_varying(features, inputs, varies);
    TRY(ARRAY_RESIZE(&reader->is_fixed, features->inputs.list.count, error));
    for (size_t i = 0; i < reader->is_fixed.count; i++) {
        reader->is_fixed.items[i] = !varies[i];
    }
    return input_cells_read_some(&reader->dialect, varies, &reader->example, error);
}

bool row_reader_begin(struct row_reader *reader, const struct feature_schema *features,
                      struct bound_inputs *inputs, struct error *error)
{
    struct example *example = &reader->example;
    reader->dialect = dialect_of("", features, FOR_PREDICTION);
    TRY(example_clear(example, features, error));
    TRY(example_forget_cells(example, features, error));
    TRY(add_cells(reader, inputs, true, error));
    TRY(!reader->dialect.notes_cells || read_fixed_features(reader, inputs, error));
    reader->fixed_features = example->features.count;
    reader->fixed_cells = example->cells.count;
    reader->fixed_numbers.count = reader->fixed_latest_cells.count = 0;
    TRY(ARRAY_APPEND(&reader->fixed_numbers, example->numbers.items, example->numbers.count,
                     error));
    return ARRAY_APPEND(&reader->fixed_latest_cells, example->latest_cells.items,
                        example->latest_cells.count, error);
}

bool row_reader_next(struct row_reader *reader, struct bound_inputs *inputs, struct batch *batch,
                     struct error *error)
{
    struct example *example = &reader->example;
    example->features.count = reader->fixed_features;
    example->cells.count = reader->fixed_cells;
    array_copy(example->numbers.items, 0, reader->fixed_numbers.items, example->numbers.count,
               sizeof(double));
    array_copy(example->latest_cells.items, 0, reader->fixed_latest_cells.items,
               example->latest_cells.count, sizeof(uint32_t));
    TRY(add_cells(reader, inputs, false, error));
    TRY(!reader->dialect.notes_cells ||
        input_cells_read_some(&reader->dialect, reader->is_fixed.items, example, error));
    return example_store(example, reader->dialect.features, batch, error);
}

void row_reader_close(struct row_reader *reader)
{
    example_close(&reader->example);
    free(reader->repeated.items);
    free(reader->varying.items);
    free(reader->items.items);
    free(reader->is_fixed.items);
    free(reader->fixed_numbers.items);
    free(reader->fixed_latest_cells.items);
}
