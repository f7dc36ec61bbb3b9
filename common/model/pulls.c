#include "common/model/pulls.h"

#include "common/store/initial_rows.h"

#include <string.h>

bool pulls_add_batch(struct row_pulls *pulls, const struct model *model, struct batch *batch,
                     struct error *error)
{
    TRY(batch_size_tables(batch, model->schema.table_count, error));
    for (size_t t = 0; t < model->schema.table_count; t++) {
        const struct keys *keys = &batch->groups[model->graph.table_groups.items[t]].distinct;
        TRY(ARRAY_RESERVE(&batch->rows[t], keys->count * model->schema.tables[t].width, error));
        struct row_pull pull = {t, keys->items, keys->count, batch->rows[t].items};
        TRY(ARRAY_PUSH(pulls, pull, error));
    }
    return true;
}

static void center_row(const struct schema *schema, const uint64_t *seeds, struct batch *batch,
                       uint32_t index)
{
    for (size_t t = 0; t < schema->table_count; t++) {
        float initial[ROW_WIDTH_MAX];
        size_t width = schema->tables[t].width;
        table_fill_initial(&schema->tables[t], seeds[t], batch->groups[0].distinct.items[index],
                           initial);
        for (size_t j = 0; j < width; j++) {
            batch->rows[t].items[index * width + j] -= initial[j];
        }
    }
}

bool pulls_settle_batch(const struct model *model, struct batch *batch, struct error *error)
{
    const struct feature_schema *features = model->features;
    const struct id_group *ids = &batch->groups[0];
    if (features->changes == 0 || ids->distinct.count == 0) {
        return true;
    }
    TRY(ARRAY_RESERVE(&batch->marks, ids->distinct.count, error));
    char *centered = memset(batch->marks.items, 0, ids->distinct.count);
    uint64_t seeds[TABLES_MAX];
    for (size_t t = 0; t < model->schema.table_count; t++) {
        seeds[t] = table_seed(&model->schema, t);
    }
    for (size_t c = 0; c < features->columns.count; c++) {
        const struct column *column = &features->columns.items[c];
        for (size_t e = 0; column->added && column_has_slot(column) && e < batch->examples; e++) {
            size_t cell = e * ids->slots + column->slot;
            for (size_t i = id_group_cell(ids, cell); i < id_group_cell(ids, cell + 1); i++) {
                if (!centered[ids->index.items[i]]) {
                    centered[ids->index.items[i]] = true;
                    center_row(&model->schema, seeds, batch, ids->index.items[i]);
                }
            }
        }
    }
    return true;
}
