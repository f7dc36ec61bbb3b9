/* Every format but Criteo's fast path reads a line into a struct example first, and only a whole
 * example is added to the batch. So a bad line leaves the batch as it was, and can be skipped. */
#include "common/data/features/example.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "common/data/features/input_store.h"
#include "common/data/features/values.h"
#include "common/data/formats/list_cell.h"

bool example_forget_cells(struct example *example, const struct feature_schema *features,
                          struct error *error)
{
    size_t columns = features->columns.count;
    TRY(ARRAY_RESIZE(&example->latest_cells, columns, error));
    memset(example->latest_cells.items, 0, columns * sizeof(uint32_t));
    TRY(ARRAY_RESIZE(&example->cells, 1, error));
    example->cells.items[0] = (struct noted_cell){.cell = {{"", 0}, .is_spelt = true}};
    return true;
}

bool example_clear(struct example *example, const struct feature_schema *features,
                   struct error *error)
{
    example->label = 0;
    example->weight = 1;
    example->group = 0;
    example->features.count = 0;
    TRY(ARRAY_RESIZE(&example->numbers, features->raw_numbers, error));
    for (size_t i = 0; i < features->raw_numbers; i++) {
        example->numbers.items[i] = NAN;
    }
    return true;
}

void example_close(struct example *example)
{
    free(example->numbers.items);
    free(example->features.items);
    free(example->spelling.items);
    free(example->counts.items);
    free(example->cells.items);
    free(example->latest_cells.items);
    free(example->input_ids.items);
    free(example->labels.items);
    free(example->crossed.text.items);
    free(example->crossed.ends.items);
    free(example->items.items);
    free(example->packed.items);
}

bool example_add_feature(struct example *example, struct feature feature, struct error *error)
{
    if (example->features.count >= EXAMPLE_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the example has more than %d ids", EXAMPLE_IDS_MAX);
    }
    return ARRAY_PUSH(&example->features, feature, error);
}

static bool add_category(struct example *example, const struct column *column, struct cell cell,
                         struct error *error)
{
    struct span category;
    TRY(cell_to_category(cell, &example->spelling, &category, error));
    return example_add_feature(
        example, (struct feature){category_key(column->seed, category), column->slot, 1}, error);
}

/* A cell with no category in it is the missing one. */
static bool add_categories(struct example *example, const struct feature_schema *features,
                           const struct column *column, struct cell cell, struct error *error)
{
    struct cells *items = &example->items;
    TRY(cell_split_ids(cell, features->multi_separator, features->reading >= READING_2, items,
                       error));
    for (size_t i = 0; i < items->count; i++) {
        items->items[i].decimal = '\0'; /* saved models read the items so */
        TRY(add_category(example, column, items->items[i], error));
    }
    struct feature missing = {column->missing_key, column->slot, 1};
    return items->count > 0 || example_add_feature(example, missing, error);
}

bool example_split_numbers(struct example *example, const struct feature_schema *features,
                           struct cell cell, struct error *error)
{
    const char *separator = features->multi_separator;
    bool is_used = cell.kind == CELL_TEXT && cell.text.length > 0 &&
                   memmem(cell.text.bytes, cell.text.length, separator, strlen(separator));
    return cell_split_numbers(cell, is_used ? separator : "", &example->items, error);
}

static bool add_vector(struct example *example, const struct feature_schema *features,
                       const struct column *column, struct cell cell, struct error *error)
{
    const struct cells *items = &example->items;
    TRY(example_split_numbers(example, features, cell, error));
    if (items->count > 0 && items->count != column->width) {
        return FAIL(error, STATUS_INVALID, "it has %zu number%s, not %u", items->count,
                    text_plural(items->count), column->width);
    }
    for (size_t j = 0; j < items->count; j++) {
        TRY(cell_to_number(items->items[j], &example->numbers.items[column->raw + j], error));
    }
    return true;
}

bool example_read_value(struct span word, float *value, struct error *error)
{
    double number = 0;
    if (!span_to_double(word, &number) || fabs(number) > FLT_MAX) {
        return FAIL(error, STATUS_INVALID, "%s is not a number that fits a 32-bit float",
                    span_quote(word).text);
    }
    *value = (float)number;
    return true;
}

bool example_read_weight(struct example *example, struct cell cell, struct error *error)
{
    double weight;
    struct real_text digits;
    TRY(cell_to_number(cell, &weight, error));
    example->weight = (float)weight;
    if (!(weight >= 0)) {
        TRY(cell_make_text(&cell, &digits, error));
        return FAIL(error, STATUS_INVALID, "the weight %s is missing or negative",
                    span_quote(cell.text).text);
    }
    return true;
}

bool example_add_cell(struct example *example, const struct feature_schema *features,
                      const struct column *column, size_t index, struct cell cell,
                      struct error *error)
{
    if (column->role == ROLE_IGNORED) {
        if (column == features->group) {
            struct span category;
            TRY(cell_to_category(cell, &example->spelling, &category, error));
            example->group = category_key(column->seed, category);
        }
        return true;
    }
    if (column->role == ROLE_CATEGORY) {
        return column->multi ? add_categories(example, features, column, cell, error)
                             : add_category(example, column, cell, error);
    }
    if (index >= column->width) {
        return FAIL(error, STATUS_INVALID, "it has more than %u value%s", column->width,
                    text_plural(column->width));
    }
    if (column->role == ROLE_NUMBER) {
        return column->multi
                   ? add_vector(example, features, column, cell, error)
                   : cell_to_number(cell, &example->numbers.items[column->raw + index], error);
    }
    return column->role == ROLE_LABEL ? label_read(&features->label, cell, &example->label, error)
                                      : example_read_weight(example, cell, error);
}

static bool store_numbers(struct example *example, const struct feature_schema *features,
                          struct batch *batch, struct error *error)
{
    TRY(ARRAY_RESIZE(&batch->numbers, (batch->examples + 1) * features->numbers, error));
    float *numbers = batch->numbers.items + batch->examples * features->numbers;
    numbers[0] = 0;
    for (size_t i = 0; features->raw_numbers > 0 && i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        const double *raw = example->numbers.items + column->raw;
        if (column->role != ROLE_NUMBER) {
            continue;
        }
        if (column_has_slot(column)) {
            struct feature bucket = {bucket_key(column->seed, &column->statistics, *raw),
                                     column->slot, 1};
            TRY(ARRAY_PUSH(&example->features, bucket, error));
            continue;
        }
        for (size_t j = 0; j < column->width; j++) {
            numbers[column->number + j] =
                transform_number(raw[j], column->transform, column->statistics.items, j);
        }
    }
    return true;
}

/* The features of the slots from `first` on go into the group, in order of slot. */
static bool store_ragged(struct example *example, bool means, size_t first, struct id_group *group,
                         struct error *error)
{
    const struct feature *features = example->features.items;
    size_t slots = group->slots;
    TRY(ARRAY_RESIZE(&example->counts, slots, error));
    TRY(ARRAY_RESERVE(&group->ends, group->ends.count + slots, error));
    TRY(ARRAY_RESERVE(&group->keys, group->keys.count + example->features.count, error));
    TRY(ARRAY_RESERVE(&group->values, group->keys.count + example->features.count, error));
    uint32_t *counts = memset(example->counts.items, 0, slots * sizeof(uint32_t));
    for (size_t i = 0; i < example->features.count; i++) {
        if (features[i].slot - first < slots) {
            counts[features[i].slot - first]++;
        }
    }
    /* Each slot's end moves up from its start as it is filled. */
    uint32_t *ends = group->ends.items + group->ends.count;
    for (size_t s = 0; s < slots; s++) {
        ends[s] = (uint32_t)group->keys.count;
        group->keys.count += counts[s];
    }
    for (size_t i = 0; i < example->features.count; i++) {
        size_t s = features[i].slot - first;
        if (s < slots) {
            group->keys.items[ends[s]] = features[i].key;
            group->values.items[ends[s]++] =
                means ? features[i].value / (float)counts[s] : features[i].value;
        }
    }
    group->ends.count += slots;
    group->values.count = group->keys.count;
    if (group->keys.count > BATCH_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the batch has more than %d ids", BATCH_IDS_MAX);
    }
    return true;
}

static bool store_ids(struct example *example, const struct feature_schema *features,
                      struct batch *batch, struct error *error)
{
    struct id_group *groups = batch->groups;
    if (features->ragged) {
        TRY(store_ragged(example, features->means, 0, &groups[0], error));
        return !features->groups_apart ||
               store_ragged(example, features->means, 1, &groups[1], error);
    }
    size_t first = batch->examples * groups->slots;
    if (first > BATCH_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the batch has more than %d ids", BATCH_IDS_MAX);
    }
    TRY(ARRAY_RESIZE(&groups->keys, first + groups->slots, error));
    for (size_t i = 0; i < example->features.count; i++) {
        groups->keys.items[first + example->features.items[i].slot] =
            example->features.items[i].key;
    }
    return true;
}

/* Of several ids in the column, the first counts. */
static uint64_t group_of(const struct example *example, const struct column *column)
{
    for (size_t i = 0; column->role == ROLE_CATEGORY && i < example->features.count; i++) {
        if (example->features.items[i].slot == column->slot) {
            return example->features.items[i].key;
        }
    }
    return example->group;
}

bool example_store(struct example *example, const struct feature_schema *features,
                   struct batch *batch, struct error *error)
{
    if (feature_schema_has_inputs(features)) {
        TRY(input_store(example, features, batch, error));
    } else {
        TRY(store_numbers(example, features, batch, error));
        TRY(store_ids(example, features, batch, error));
        TRY(ARRAY_PUSH(&batch->labels, example->label, error));
    }
    if (features->weighted) {
        TRY(ARRAY_PUSH(&batch->weights, example->weight, error));
    }
    if (features->group) {
        TRY(ARRAY_PUSH(&batch->group_keys, group_of(example, features->group), error));
    }
    batch->examples++;
    return true;
}

struct destination example_destination(const struct feature_schema *features, struct span name)
{
    const struct column *column = feature_schema_find(features, name);
    return column ? (struct destination){column->role == ROLE_CATEGORY, column->slot, column->seed}
                  : (struct destination){!features->closed, features->other_slot,
                                         hash_bytes(name.bytes, name.length, 0)};
}
