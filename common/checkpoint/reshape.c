#include "common/checkpoint/reshape.h"

#include <sys/param.h>

/* Where a weight lives, and how far apart its kinds of state are. */
struct home {
    float *weight; /* NULL if it is another shard's */
    size_t stride;
};

static struct home home_of(struct store *store, struct range own, size_t index)
{
    if (index < own.begin || index >= own.end) {
        return (struct home){0};
    }
    size_t first = index - index % DENSE_BLOCK_VALUES;
    return (struct home){dense_table_block(store->dense, first - own.begin) + (index - first),
                         MIN(own.end - first, DENSE_BLOCK_VALUES)};
}

static bool all_below(const int32_t *places, size_t count, size_t end)
{
    bool below = true;
    for (size_t i = 0; i < count; i++) {
        below &= places[i] < 0 || (size_t)places[i] < end;
    }
    return below;
}

bool reshape_begin(struct store *store, const Sounder__Order *request, struct error *error)
{
    const struct schema *schema = &store->schema;
    struct range own = shard_dense(store->shard, schema_dense_count(schema));
    bool fits = request->n_reshapes == schema->tensor_count;
    for (size_t t = 0, offset = 0; fits && t < schema->tensor_count; t++) {
        const struct tensor_spec *tensor = &schema->tensors[t];
        const Sounder__Reshape *reshape = request->reshapes[t];
        fits = all_below(reshape->rows, reshape->n_rows, tensor->rows) &&
               all_below(reshape->columns, reshape->n_columns, tensor->columns);
        for (size_t z = 0; fits && z < reshape->n_zero_columns; z++) {
            fits = reshape->zero_columns[z] < tensor->columns;
            for (size_t r = 0; fits && r < tensor->rows; r++) {
                struct home home =
                    home_of(store, own, offset + r * tensor->columns + reshape->zero_columns[z]);
                if (home.weight) {
                    *home.weight = 0;
                }
            }
        }
        offset += tensor_size(tensor);
    }
    if (!fits) {
        return FAIL(error, STATUS_INVALID, "the reshapes do not fit the model");
    }
    return true;
}

bool reshape_block(struct store *store, const Sounder__Order *request, const struct block *block,
                   struct error *error)
{
    const struct schema *schema = &store->schema;
    const struct block_header *header = &block->header;
    struct range own = shard_dense(store->shard, schema_dense_count(schema));
    size_t first = (size_t)header->place * DENSE_BLOCK_VALUES;
    if (header->values != 1 + schema->dense_rule.optimizer->state_values) {
        return FAIL(error, STATUS_INVALID, "a block does not fit the model");
    }
    for (size_t t = 0, offset = 0, saved_offset = 0; t < schema->tensor_count; t++) {
        const struct tensor_spec *tensor = &schema->tensors[t];
        const Sounder__Reshape *reshape = request->reshapes[t];
        size_t columns = MAX(tensor->columns, 1);
        size_t saved_columns = reshape->n_columns ? reshape->n_columns : columns;
        size_t saved_end =
            saved_offset + (reshape->n_rows ? reshape->n_rows : tensor->rows) * saved_columns;
        for (size_t i = MAX(first, saved_offset); i < MIN(first + header->count, saved_end); i++) {
            int64_t row = (int64_t)((i - saved_offset) / saved_columns);
            int64_t column = (int64_t)((i - saved_offset) % saved_columns);
            row = reshape->n_rows ? reshape->rows[row] : row;
            column = reshape->n_columns ? reshape->columns[column] : column;
            if (row < 0 || column < 0) {
                continue;
            }
            struct home home = home_of(store, own, offset + (size_t)row * columns + (size_t)column);
            for (size_t v = 0; home.weight && v < header->values; v++) {
                home.weight[v * home.stride] = block->values[v * header->count + (i - first)];
            }
        }
        offset += tensor_size(tensor);
        saved_offset = saved_end;
    }
    return true;
}
