#include "common/data/features/input_layout.h"

#include <math.h>

#include "common/data/features/values.h"

static bool has_valid_shape(const struct inputs *inputs, size_t i)
{
    const struct input *input = &inputs->list.items[i];
    enum input_type type = input->type;
    bool gives_ids = !input_gives_numbers(input) && !input_is_label(input);
    TRY(input_has_ids(input) == gives_ids);
    TRY(input->columns.count >= 1);
    TRY(input->columns.count <= (type == INPUT_CROSS ? CROSSED_COLUMNS_MAX : 1));
    if (type == INPUT_SEQUENCE) {
        TRY(input->as_long_as <= i && inputs->list.items[input->as_long_as].type == type);
        return input->length >= 1 && input->length <= SEQUENCE_LENGTH_MAX;
    }
    if (input_gives_numbers(input)) {
        TRY(input->transform != TRANSFORM_BUCKET);
        return input->length >= 1 && input->length <= (type == INPUT_VECTOR ? NUMBERS_MAX : 1);
    }
    if (type == INPUT_TARGET) {
        return input->transform == TRANSFORM_LOG || input->transform == TRANSFORM_NONE;
    }
    return input->buckets <= BUCKETS_MAX;
}

static bool has_valid_statistics(const struct input *input)
{
    const double *statistics = input->statistics.items;
    size_t count = input->statistics.count;
    bool standardizes = input_standardizes(input);
    for (size_t i = 0; i < count; i++) {
        TRY(isfinite(statistics[i]));
        TRY(standardizes ? i % 2 == 0 || statistics[i] > 0
                         : i == 0 || statistics[i] >= statistics[i - 1]);
    }
    return standardizes ? count == 2 * (size_t)input->length : count <= BUCKETS_MAX;
}

static bool bind(struct input_layout *layout, struct inputs *inputs, size_t i, struct error *error)
{
    struct input *input = &inputs->list.items[i];
    if (!has_valid_shape(inputs, i)) {
        return FAIL(error, STATUS_INVALID, "the settings of %s do not suit its type", input->name);
    }
    size_t unknown = input_standardizes(input) && input->statistics.count == 0 ? input->length : 0;
    for (size_t j = 0; j < unknown; j++) {
        TRY(ARRAY_APPEND(&input->statistics, ((double[]){0, 1}), 2, error));
    }
    if (!has_valid_statistics(input)) {
        return FAIL(error, STATUS_INVALID, "the boundaries or statistics of %s are not valid",
                    input->name);
    }
    struct input_binding *binding = &layout->bindings[i];
    *binding = (struct input_binding){input_seed(input), .raw = (uint32_t)layout->raw_numbers,
                                      .first_joined = (uint32_t)i};
    if (input->type == INPUT_SEQUENCE) {
        binding->first_joined = layout->bindings[input->as_long_as].first_joined;
    }
    layout->raw_numbers += input_raw_numbers(input);
    if (layout->raw_numbers > NUMBERS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d numeric features in an example",
                    NUMBERS_MAX);
    }
    return true;
}

/* With equal totals, places that do not overlap leave no gap. */
static bool totals_agree(const struct inputs *inputs)
{
    uint64_t slots = 0;
    uint64_t numbers = 0;
    uint64_t labels = 0;
    for (size_t i = 0; i < inputs->list.count; i++) {
        const struct input *input = &inputs->list.items[i];
        slots += input_has_ids(input);
        numbers += input_gives_numbers(input) ? input->length : 0;
        labels += input_is_label(input);
    }
    for (size_t g = 0; g < inputs->slots.count; g++) {
        TRY(inputs->slots.items[g] >= 1 && inputs->slots.items[g] <= slots);
        slots -= inputs->slots.items[g];
    }
    return slots == 0 && numbers == inputs->numbers && labels == inputs->labels;
}

/* Takes `count` of the `total` places, from `first` on, if they are all free. */
static bool take_places(bool *taken, size_t total, size_t first, size_t count)
{
    TRY(first < total && count <= total - first);
    for (size_t i = first; i < first + count; i++) {
        TRY(!taken[i]);
        taken[i] = true;
    }
    return true;
}

struct taken_places {
    bool slots[INPUTS_MAX];
    bool numbers[NUMBERS_MAX];
    bool labels[INPUTS_MAX];
};

static bool place(struct input_layout *layout, const struct inputs *inputs, size_t i,
                  struct taken_places *taken)
{
    const struct input *input = &inputs->list.items[i];
    if (input_is_label(input)) {
        return take_places(taken->labels, inputs->labels, input->place, 1);
    }
    if (input_gives_numbers(input)) {
        return take_places(taken->numbers, inputs->numbers, input->place, input->length);
    }
    TRY(input->group < inputs->slots.count);
    struct group_layout *group = &layout->groups[input->group];
    TRY(take_places(taken->slots + group->first_slot, inputs->slots.items[input->group],
                    input->place, 1));
    layout->slot_inputs[group->first_slot + input->place] = (uint32_t)i;
    group->ragged |= input_lists_ids(input);
    group->valued |= input_lists_ids(input) && (input->means || input->weighted);
    return true;
}

bool input_layout_init(struct input_layout *layout, struct inputs *inputs, struct error *error)
{
    size_t count = inputs->list.count;
    if (count > INPUTS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d features and labels", INPUTS_MAX);
    }
    *layout = (struct input_layout){
        .bindings = allocate(count, sizeof(struct input_binding), error),
        .groups = allocate(inputs->slots.count, sizeof(struct group_layout), error),
        .slot_inputs = allocate(count, sizeof(uint32_t), error)};
    TRY(layout->bindings && layout->groups && layout->slot_inputs);
    for (size_t i = 0; i < count; i++) {
        TRY(bind(layout, inputs, i, error));
    }
    if (!totals_agree(inputs)) {
        return FAIL(error, STATUS_INVALID, "the features and labels do not fill a batch");
    }
    for (size_t g = 1; g < inputs->slots.count; g++) {
        layout->groups[g].first_slot =
            layout->groups[g - 1].first_slot + inputs->slots.items[g - 1];
    }
    struct taken_places taken = {0};
    for (size_t i = 0; i < count; i++) {
        if (!place(layout, inputs, i, &taken)) {
            return FAIL(error, STATUS_INVALID, "%s has no place of its own in a batch",
                        inputs->list.items[i].name);
        }
    }
    return true;
}

void input_layout_close(struct input_layout *layout)
{
    free(layout->bindings);
    free(layout->groups);
    free(layout->slot_inputs);
}
