#include "common/data/batch.h"

void id_group_close(struct id_group *group)
{
    free(group->keys.items);
    free(group->ends.items);
    free(group->values.items);
    free(group->distinct.items);
    free(group->index.items);
}

bool crossed_add(struct crossed *crossed, struct span category, struct error *error)
{
    TRY(ARRAY_APPEND(&crossed->text, category.bytes, category.length, error));
    return ARRAY_PUSH(&crossed->ends, (uint32_t)crossed->text.count, error);
}

struct span crossed_at(const struct crossed *crossed, size_t i)
{
    size_t start = i > 0 ? crossed->ends.items[i - 1] : 0;
    size_t length = crossed->ends.items[i] - start;
    return (struct span){length > 0 ? crossed->text.items + start : "", length};
}

static void close_groups(struct batch *batch)
{
    for (size_t g = 0; g < batch->group_count; g++) {
        id_group_close(&batch->groups[g]);
    }
    free(batch->groups);
}

static void close_rows(struct batch *batch)
{
    for (size_t t = 0; t < batch->table_count; t++) {
        free(batch->rows[t].items);
    }
    free(batch->rows);
}

bool batch_size_groups(struct batch *batch, size_t count, struct error *error)
{
    if (count == batch->group_count) {
        return true;
    }
    close_groups(batch);
    batch->groups = allocate(count, sizeof *batch->groups, error);
    batch->group_count = batch->groups ? count : 0;
    return batch->groups != NULL;
}

bool batch_size_tables(struct batch *batch, size_t count, struct error *error)
{
    if (count == batch->table_count) {
        return true;
    }
    close_rows(batch);
    batch->rows = allocate(count, sizeof *batch->rows, error);
    batch->table_count = batch->rows ? count : 0;
    return batch->rows != NULL;
}

void batch_clear(struct batch *batch)
{
    batch->examples = 0;
    batch->labels.count = 0;
    batch->weights.count = 0;
    batch->group_keys.count = 0;
    batch->bad_places.count = 0;
    batch->bad_text.count = 0;
    batch->kept.count = 0;
    batch->crossed.text.count = 0;
    batch->crossed.ends.count = 0;
    batch->numbers.count = 0;
    for (size_t g = 0; g < batch->group_count; g++) {
        batch->groups[g].keys.count = 0;
        batch->groups[g].ends.count = 0;
        batch->groups[g].values.count = 0;
    }
}

void batch_close(struct batch *batch)
{
    free(batch->labels.items);
    free(batch->weights.items);
    free(batch->group_keys.items);
    free(batch->marks.items);
    free(batch->logits.items);
    free(batch->bad_places.items);
    free(batch->bad_text.items);
    free(batch->kept.items);
    free(batch->crossed.text.items);
    free(batch->crossed.ends.items);
    free(batch->numbers.items);
    close_groups(batch);
    close_rows(batch);
    *batch = (struct batch){0};
}
