#include "trainer/data/batch.h"

void batch_clear(struct batch *batch)
{
    batch->examples = 0;
    batch->labels.count = 0;
    batch->numbers.count = 0;
    for (size_t g = 0; g < ID_GROUPS_MAX; g++) {
        batch->groups[g].keys.count = 0;
    }
}

void batch_close(struct batch *batch)
{
    free(batch->labels.items);
    free(batch->numbers.items);
    for (size_t g = 0; g < ID_GROUPS_MAX; g++) {
        free(batch->groups[g].keys.items);
        free(batch->groups[g].distinct.items);
        free(batch->groups[g].index.items);
    }
    for (size_t t = 0; t < TABLES_MAX; t++) {
        free(batch->rows[t].items);
    }
    *batch = (struct batch){0};
}
