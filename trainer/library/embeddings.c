#include "trainer/library/embeddings.h"

#include <stdlib.h>
#include <string.h>

bool embeddings_init(struct embeddings *embeddings, const struct schema *schema,
                     struct error *error)
{
    size_t count = schema->table_count;
    *embeddings = (struct embeddings){.ids = allocate(count, sizeof(struct id_group), error),
                                      .pulled = allocate(count, sizeof(struct floats), error),
                                      .pulls = allocate(count, sizeof(struct row_pull), error)};
    TRY(embeddings->ids && embeddings->pulled && embeddings->pulls);
    embeddings->schema = schema;
    return true;
}

void embeddings_close(struct embeddings *embeddings)
{
    for (size_t t = 0; embeddings->schema && t < embeddings->schema->table_count; t++) {
        id_group_close(&embeddings->ids[t]);
        free(embeddings->pulled[t].items);
    }
    free(embeddings->ids);
    free(embeddings->pulled);
    free(embeddings->pulls);
    dedup_close(&embeddings->dedup);
}

bool embeddings_take_ids(struct embeddings *embeddings, const struct sounder_rows *rows,
                         struct error *error)
{
    const struct schema *schema = embeddings->schema;
    for (size_t t = 0; t < schema->table_count; t++) {
        struct id_group *ids = &embeddings->ids[t];
        size_t count = rows ? rows[t].count : 0;
        if (count > BATCH_IDS_MAX || (count > 0 && (!rows[t].ids || !rows[t].values))) {
            return FAIL(error, STATUS_INVALID,
                        "%s: the ids or values are missing, or there are more than %d",
                        schema->tables[t].name, BATCH_IDS_MAX);
        }
        TRY(ARRAY_RESIZE(&ids->keys, count, error));
        for (size_t i = 0; i < count; i++) {
            ids->keys.items[i] = key_of_id(rows[t].ids[i]);
        }
        TRY(dedup_group(&embeddings->dedup, ids, error));
    }
    return true;
}

bool embeddings_pull(struct embeddings *embeddings, struct client *client,
                     const struct sounder_rows *rows, float *dense, struct error *error)
{
    const struct schema *schema = embeddings->schema;
    struct row_pull *pulls = embeddings->pulls;
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct keys *keys = &embeddings->ids[t].distinct;
        TRY(ARRAY_RESERVE(&embeddings->pulled[t], keys->count * schema->tables[t].width, error));
        pulls[t] = (struct row_pull){t, keys->items, keys->count, embeddings->pulled[t].items};
    }
    struct exchange exchange = {.pulls = {pulls, schema->table_count, 0}, .dense = dense};
    TRY(client_exchange(client, &exchange, error));
    embeddings->version = exchange.version;
    for (size_t t = 0; rows && t < schema->table_count; t++) {
        size_t width = schema->tables[t].width;
        struct lookup lookup = {embeddings->ids[t].index.items, 1, width};
        simd->gather((struct matrix){rows[t].values, rows[t].count, width, width}, pulls[t].rows,
                     lookup);
    }
    return true;
}

static bool add_up_rows(struct sparse_gradient *sum, const struct id_group *ids, float *values,
                        size_t width, struct error *error)
{
    TRY(ARRAY_APPEND(&sum->keys, ids->distinct.items, ids->distinct.count, error));
    TRY(ARRAY_RESIZE(&sum->values, ids->distinct.count * width, error));
    memset(sum->values.items, 0, sum->values.count * sizeof(float));
    simd->scatter_add(sum->values.items, (struct matrix){values, ids->keys.count, width, width},
                      (struct lookup){ids->index.items, 1, width});
    return true;
}

bool embeddings_take_gradient(struct embeddings *embeddings,
                              const struct sounder_gradient *gradient, struct gradient *own,
                              struct error *error)
{
    const struct schema *schema = embeddings->schema;
    gradient_clear(own);
    if (gradient->examples == 0) {
        return true;
    }
    if (gradient->examples > UINT32_MAX || (!gradient->dense && schema->tensor_count > 0)) {
        return FAIL(error, STATUS_INVALID,
                    "the gradient lacks its dense part, or has 2^32 examples or more");
    }
    TRY(gradient_size_tables(own, schema->table_count, error));
    own->examples = gradient->examples;
    own->loss = gradient->loss;
    TRY(embeddings_take_ids(embeddings, gradient->rows, error));
    TRY(ARRAY_APPEND(&own->dense, gradient->dense, schema_dense_count(schema), error));
    for (size_t t = 0; gradient->rows && t < schema->table_count; t++) {
        if (gradient->rows[t].count > 0) {
            TRY(add_up_rows(&own->tables[t], &embeddings->ids[t], gradient->rows[t].values,
                            schema->tables[t].width, error));
        }
    }
    return true;
}
