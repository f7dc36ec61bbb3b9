/* Between a program's lists of ids, which may repeat and come in any order, and the distinct,
 * sorted keys that the pservers take. */
#pragma once

#include "common/api/sounder.h"
#include "common/data/dedup.h"
#include "trainer/client/client.h"

/* A zeroed one is closed. */
struct embeddings {
    const struct schema *schema;
    struct dedup dedup;
    uint64_t version;     /* of the weights that were last pulled */
    struct id_group *ids; /* this and the next two have an entry for each table */
    struct floats *pulled;
    struct row_pull *pulls;
};

/* The schema outlives it. Call embeddings_close() afterwards, also on failure. */
bool embeddings_init(struct embeddings *embeddings, const struct schema *schema,
                     struct error *error);
void embeddings_close(struct embeddings *embeddings);

/* Checks the caller's ids, and takes them in. `rows` may be NULL. */
bool embeddings_take_ids(struct embeddings *embeddings, const struct sounder_rows *rows,
                         struct error *error);

/* Reads the embeddings of those ids into `rows`, and the dense weights unless `dense` is NULL. */
bool embeddings_pull(struct embeddings *embeddings, struct client *client,
                     const struct sounder_rows *rows, float *dense, struct error *error);

/* Checks the caller's gradient, and copies it to `own` with the values of each id added up. */
bool embeddings_take_gradient(struct embeddings *embeddings,
                              const struct sounder_gradient *gradient, struct gradient *own,
                              struct error *error);
