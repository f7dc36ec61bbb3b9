#include "common/data/features/input_store.h"

#include "common/data/features/values.h"

static bool store_numbers(const struct example *example, const struct feature_schema *features,
                          struct batch *batch, struct error *error)
{
    const struct inputs *inputs = &features->inputs;
    TRY(ARRAY_RESIZE(&batch->numbers, (batch->examples + 1) * features->numbers, error));
    float *numbers = batch->numbers.items + batch->examples * features->numbers;
    numbers[0] = 0;
    for (size_t i = 0; inputs->numbers > 0 && i < inputs->list.count; i++) {
        const struct input *input = &inputs->list.items[i];
        const double *raw = example->numbers.items + features->layout.bindings[i].raw;
        for (size_t j = 0; input_gives_numbers(input) && j < input->length; j++) {
            numbers[input->place + j] =
                transform_number(raw[j], input->transform, input->statistics.items, j);
        }
    }
    return true;
}

static bool store_slot(const struct example *example, size_t input, struct group_layout layout,
                       struct id_group *group, struct error *error)
{
    const struct input_ids *ids = &example->input_ids.items[input];
    size_t at = group->keys.count;
    size_t end = at + ids->count;
    if (end > BATCH_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the batch has more than %d ids", BATCH_IDS_MAX);
    }
    TRY(ARRAY_RESIZE(&group->keys, end, error));
    for (size_t i = 0; i < ids->count; i++) {
        group->keys.items[at + i] = example->features.items[ids->first + i].key;
    }
    TRY(!layout.valued || ARRAY_RESIZE(&group->values, end, error));
    for (size_t i = 0; layout.valued && i < ids->count; i++) {
        group->values.items[at + i] = example->features.items[ids->first + i].value;
    }
    return !layout.ragged || ARRAY_PUSH(&group->ends, (uint32_t)end, error);
}

bool input_store(const struct example *example, const struct feature_schema *features,
                 struct batch *batch, struct error *error)
{
    const struct input_layout *layout = &features->layout;
    for (size_t g = 0; g < batch->group_count; g++) {
        const uint32_t *inputs = layout->slot_inputs + layout->groups[g].first_slot;
        for (size_t s = 0; s < batch->groups[g].slots; s++) {
            TRY(store_slot(example, inputs[s], layout->groups[g], &batch->groups[g], error));
        }
    }
    for (size_t i = 0; i < example->crossed.ends.count; i++) {
        TRY(crossed_add(&batch->crossed, crossed_at(&example->crossed, i), error));
    }
    TRY(store_numbers(example, features, batch, error));
    return ARRAY_APPEND(&batch->labels, example->labels.items, example->labels.count, error);
}
