#include "common/data/batch.h"

void id_group_close(struct id_group *group)
{
    free(group->keys.items);
    free(group->ends.items);
    free(group->values.items);
    free(group->distinct.items);
    free(group->index.items);
}

void batch_clear(struct batch *batch)
{
    batch->examples = 0;
    batch->labels.count = 0;
    batch->weights.count = 0;
    batch->group_keys.count = 0;
    batch->bad_places.count = 0;
    batch->bad_text.count = 0;
    batch->numbers.count = 0;
    for (size_t g = 0; g < ID_GROUPS_MAX; g++) {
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
    free(batch->numbers.items);
    for (size_t g = 0; g < ID_GROUPS_MAX; g++) {
        id_group_close(&batch->groups[g]);
    }
    for (size_t t = 0; t < TABLES_MAX; t++) {
        free(batch->rows[t].items);
    }
    *batch = (struct batch){0};
}
