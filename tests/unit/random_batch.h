/* Random weights for a model file, and a random batch that fits its inputs. */
#pragma once

#include "common/base/random.h"
#include "common/data/dedup.h"
#include "common/model/model.h"
#include "common/store/shard.h"

static inline bool draw_weights(const struct schema *schema, struct floats *weights,
                                struct error *failure)
{
    for (size_t t = 0; t < schema->tensor_count; t++) {
        size_t first = weights->count;
        size_t count = tensor_size(&schema->tensors[t]);
        TRY(ARRAY_RESIZE(weights, first + count, failure));
        initializer_fill((struct initializer){schema->tensors[t].initializer.center, 0.6F}, t, 0,
                         weights->items + first, count);
    }
    return true;
}

/* Example e has e % `longest` ids in each list and sequence, so that joined ones agree. */
static inline bool draw_ids(const struct feature_schema *features, size_t g, size_t longest,
                            struct batch *batch, struct error *failure)
{
    struct random random = {g, 0};
    struct id_group *group = &batch->groups[g];
    const struct group_layout *layout = &features->layout.groups[g];
    for (size_t cell = 0; cell < batch->examples * group->slots; cell++) {
        size_t place = features->layout.slot_inputs[layout->first_slot + cell % group->slots];
        const struct input *input = &features->inputs.list.items[place];
        size_t count = input_lists_ids(input) ? cell / group->slots % longest : 1;
        count = input->type == INPUT_SEQUENCE ? MIN(count, input->length) : count;
        for (; count > 0; count--) {
            uint64_t key = key_of_id(random_below(&random, 5));
            TRY(ARRAY_PUSH(&group->keys, key, failure));
            TRY(!layout->valued || ARRAY_PUSH(&group->values, input->weighted ? 0.5F : 1, failure));
        }
        TRY(!layout->ragged || ARRAY_PUSH(&group->ends, (uint32_t)group->keys.count, failure));
    }
    struct dedup dedup = {0};
    bool ok = dedup_group(&dedup, group, failure);
    dedup_close(&dedup);
    return ok;
}

/* A third of the labels are missing. */
static inline bool draw_batch(const struct model *model, size_t examples, size_t longest,
                              struct batch *batch, struct error *failure)
{
    const struct feature_schema *features = model->features;
    TRY(feature_schema_begin_batch(features, batch, failure));
    batch->examples = examples;
    for (size_t i = 0; i < examples * features->inputs.labels; i++) {
        size_t turn = (i + i / features->inputs.labels) % 3;
        TRY(ARRAY_PUSH(&batch->labels, turn == 2 ? NAN : (float)turn, failure));
    }
    TRY(ARRAY_RESIZE(&batch->numbers, examples * features->numbers, failure));
    initializer_fill((struct initializer){0, 1}, 1, 0, batch->numbers.items, batch->numbers.count);
    for (size_t g = 0; g < batch->group_count; g++) {
        TRY(draw_ids(features, g, longest, batch, failure));
    }
    TRY(batch_size_tables(batch, model->schema.table_count, failure));
    for (size_t t = 0; t < model->schema.table_count; t++) {
        size_t keys = batch->groups[model->graph.table_groups.items[t]].distinct.count;
        size_t count = keys * model->schema.tables[t].width;
        TRY(ARRAY_RESIZE(&batch->rows[t], count, failure));
        initializer_fill((struct initializer){0, 1}, t, 0, batch->rows[t].items, count);
    }
    return true;
}
