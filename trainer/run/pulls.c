#include "trainer/run/pulls.h"

bool pulls_add_batch(struct row_pulls *pulls, const struct model *model, struct batch *batch,
                     struct error *error)
{
    for (size_t t = 0; t < model->schema.table_count; t++) {
        const struct keys *keys = &batch->groups[model->table_groups[t]].distinct;
        if (!ARRAY_RESERVE(&batch->rows[t], keys->count * model->schema.tables[t].width, error)) {
            return false;
        }
        struct row_pull pull = {t, keys->items, keys->count, batch->rows[t].items};
        if (!ARRAY_PUSH(pulls, pull, error)) {
            return false;
        }
    }
    return true;
}
