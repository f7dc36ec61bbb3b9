/* Each example draws a number from the seed and its position. When the sample is full, the bar
 * rises and those below it leave. So the sample depends on neither the threads nor the order of
 * the file's values.
 *
 * A feature of one column moves as the ids or numbers that it has become. A cross is hashed anew,
 * from the categories that the parser kept. */
#include "trainer/eval/example_sample.h"

#include "common/base/random.h"
#include "common/data/features/values.h"

static const struct moved_parts NOTHING;

static bool copy_cell(struct id_group *to, const struct id_group *from, size_t cell,
                      struct error *error)
{
    size_t start = id_group_cell(from, cell);
    if (from->ends.count == 0 && from->values.count == 0) {
        return ARRAY_PUSH(&to->keys, from->keys.items[start], error);
    }
    size_t count = id_group_cell(from, cell + 1) - start;
    if (count > 0) {
        TRY(ARRAY_APPEND(&to->keys, from->keys.items + start, count, error));
        TRY(from->values.count == 0 ||
            ARRAY_APPEND(&to->values, from->values.items + start, count, error));
    }
    return from->ends.count == 0 || ARRAY_PUSH(&to->ends, (uint32_t)to->keys.count, error);
}

/* All but its group key and its crossed categories. */
static bool copy_example(struct batch *to, const struct batch *from, size_t example,
                         const struct moved_parts *moved, size_t donor, struct error *error)
{
    for (size_t g = 0, slot = 0; g < from->group_count; g++) {
        const struct id_group *group = &from->groups[g];
        for (size_t s = 0; s < group->slots; s++, slot++) {
            size_t source = moved->slots && moved->slots[slot] ? donor : example;
            TRY(copy_cell(&to->groups[g], group, source * group->slots + s, error));
        }
    }
    size_t numbers = from->numbers.count / from->examples;
    for (size_t n = 0; n < numbers; n++) {
        size_t source = moved->numbers && moved->numbers[n] ? donor : example;
        TRY(ARRAY_PUSH(&to->numbers, from->numbers.items[source * numbers + n], error));
    }
    size_t labels = from->labels.count / from->examples;
    for (size_t l = 0; l < labels; l++) {
        TRY(ARRAY_PUSH(&to->labels, from->labels.items[example * labels + l], error));
    }
    to->examples++;
    return from->weights.count == 0 ||
           ARRAY_PUSH(&to->weights, from->weights.items[example], error);
}

/* ---- Sampling ---- */

static bool offer(struct example_sample *sample, const struct batch *from, size_t example,
                  double draw, struct error *error)
{
    if (draw < sample->dropped_share) {
        return true;
    }
    struct batch *to = &sample->examples;
    TRY(to->examples > 0 || feature_schema_begin_batch(sample->features, to, error));
    size_t crossed = from->crossed.ends.count / from->examples;
    for (size_t i = example * crossed; i < (example + 1) * crossed; i++) {
        TRY(crossed_add(&to->crossed, crossed_at(&from->crossed, i), error));
    }
    TRY(copy_example(to, from, example, &NOTHING, example, error));
    return ARRAY_PUSH(&sample->draws, draw, error);
}

static bool is_overfull(const struct batch *batch)
{
    size_t words = batch->numbers.count + batch->labels.count + batch->weights.count +
                   batch->crossed.ends.count;
    for (size_t g = 0; g < batch->group_count; g++) {
        const struct id_group *group = &batch->groups[g];
        words += 2 * group->keys.count + group->ends.count + group->values.count;
    }
    return batch->examples > SAMPLE_EXAMPLES_MAX ||
           words * sizeof(uint32_t) + batch->crossed.text.count > SAMPLE_BYTES_MAX;
}

/* Drops about a quarter. */
static bool thin(struct example_sample *sample, struct error *error)
{
    struct example_sample old = *sample;
    sample->examples = (struct batch){0};
    sample->draws = (struct doubles){0};
    sample->dropped_share += (1 - sample->dropped_share) / 4;
    bool ok = true;
    for (size_t e = 0; ok && e < old.examples.examples; e++) {
        ok = offer(sample, &old.examples, e, old.draws.items[e], error);
    }
    example_sample_close(&old);
    return ok;
}

bool example_sample_add(struct example_sample *sample, const struct batch *batch,
                        struct error *error)
{
    for (size_t e = 0; e < batch->examples; e++) {
        struct random random = {sample->seed, sample->seen++};
        TRY(offer(sample, batch, e, random_unit(&random), error));
    }
    while (is_overfull(&sample->examples)) {
        TRY(thin(sample, error));
    }
    return true;
}

void example_sample_close(struct example_sample *sample)
{
    batch_close(&sample->examples);
    free(sample->draws.items);
}

/* ---- Mixing ---- */

bool column_is_feature(const struct column *column)
{
    return column->serves_feature || column->role == ROLE_CATEGORY || column->role == ROLE_NUMBER;
}

static void mark(bool *flags, size_t first, size_t count)
{
    memset(flags + first, true, count);
}

/* Returns whether it marked another column. */
static bool spread_over_joins(bool *columns, const struct feature_schema *features)
{
    bool spread = false;
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input_binding *binding = &features->layout.bindings[i];
        bool *own = &columns[binding->columns[0]];
        bool *first = &columns[features->layout.bindings[binding->first_joined].columns[0]];
        if (*own != *first) {
            spread = *own = *first = true;
        }
    }
    return spread;
}

static void mark_inputs(struct moved_parts *moved, const struct feature_schema *features)
{
    while (spread_over_joins(moved->columns, features)) {
    }
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input *input = &features->inputs.list.items[i];
        if (!moved->columns[features->layout.bindings[i].columns[0]]) {
            continue;
        }
        if (input_gives_numbers(input)) {
            mark(moved->numbers, input->place, input->length);
        } else if (input_has_ids(input)) {
            moved->slots[features->layout.groups[input->group].first_slot + input->place] = true;
        }
    }
}

bool moved_parts_init(struct moved_parts *moved, const struct example_sample *sample, size_t column,
                      struct error *error)
{
    const struct feature_schema *features = sample->features;
    size_t slots = 0;
    for (size_t g = 0; g < sample->examples.group_count; g++) {
        slots += sample->examples.groups[g].slots;
    }
    *moved = (struct moved_parts){allocate(features->columns.count, sizeof(bool), error),
                                  allocate(MAX(slots, 1), sizeof(bool), error),
                                  allocate(features->numbers, sizeof(bool), error)};
    TRY(moved->columns && moved->slots && moved->numbers);
    const struct column *shuffled = &features->columns.items[column];
    moved->columns[column] = true;
    if (feature_schema_has_inputs(features)) {
        mark_inputs(moved, features);
    } else if (column_has_slot(shuffled)) {
        moved->slots[shuffled->slot] = true;
    } else {
        mark(moved->numbers, shuffled->number, shuffled->width);
    }
    return true;
}

void moved_parts_close(struct moved_parts *moved)
{
    free(moved->columns);
    free(moved->slots);
    free(moved->numbers);
}

/* Of the batch's last example. */
static void cross_anew(const struct example_sample *sample, const bool *moved_columns,
                       size_t example, size_t donor, struct batch *batch)
{
    const struct feature_schema *features = sample->features;
    const struct crossed *crossed = &sample->examples.crossed;
    size_t stride = crossed->ends.count / sample->examples.examples;
    for (size_t i = 0, at = 0; at < stride; i++) {
        const struct input *input = &features->inputs.list.items[i];
        const struct input_binding *binding = &features->layout.bindings[i];
        if (input->type != INPUT_CROSS) {
            continue;
        }
        uint64_t id = binding->seed;
        for (size_t c = 0; c < input->columns.count; c++, at++) {
            size_t source = moved_columns[binding->columns[c]] ? donor : example;
            id = cross_extend(id, crossed_at(crossed, source * stride + at));
        }
        struct id_group *group = &batch->groups[input->group];
        size_t cell = (batch->examples - 1) * group->slots + input->place;
        group->keys.items[id_group_cell(group, cell)] = key_of_id(id);
    }
}

bool example_sample_mix(const struct example_sample *sample, const struct moved_parts *moved,
                        const uint32_t *donors, size_t first, size_t count, struct batch *batch,
                        struct error *error)
{
    TRY(feature_schema_begin_batch(sample->features, batch, error));
    for (size_t e = first; e < first + count; e++) {
        TRY(copy_example(batch, &sample->examples, e, moved, donors[e], error));
        if (moved->columns) {
            cross_anew(sample, moved->columns, e, donors[e], batch);
        }
    }
    return true;
}
