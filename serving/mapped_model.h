/* An export's weights, read where they lie in the mapped file. Any thread may pull from it. */
#pragma once

#include "common/saved/saved_model.h"
#include "common/store/row_pull.h"
#include "serving/id_index.h"
#include "serving/unknown_ids.h"

struct mapped_table {
    const struct id_index *index; /* tables with the same ids share one */
    const float *rows;
    uint64_t seed;
    double decay;              /* multiplies an unknown id's initial row */
    struct id_index own_index; /* closed, if it shares another's */
};

/* A zeroed one is closed. */
struct mapped_model {
    const struct saved_model *saved;
    char *bytes;
    size_t length;
    struct mapped_table *tables;
    float *dense; /* a copy of the dense weights, end to end */
};

/* `saved` is an export, and outlives it. Call mapped_model_close() afterwards, also on failure. */
bool mapped_model_open(struct mapped_model *mapped, const struct saved_model *saved,
                       struct error *error);
void mapped_model_close(struct mapped_model *mapped);

/* A key that the export lacks gets its initial row, as it would from a pserver. */
void mapped_model_pull(const struct mapped_model *mapped, const struct row_pulls *pulls);

struct known_keys mapped_model_known_keys(const struct mapped_model *mapped);
