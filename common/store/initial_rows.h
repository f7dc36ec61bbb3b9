/* A row's initial values and its decay, as every pserver and every scorer computes them. */
#pragma once

#include <math.h>
#include <sys/param.h>

#include "common/base/hash.h"
#include "common/store/schema.h"

static inline uint64_t table_seed(const struct schema *schema, size_t index)
{
    return hash_string(schema->tables[index].name, schema->seed);
}

static inline void table_fill_initial(const struct table_spec *spec, uint64_t seed, uint64_t key,
                                      float *weights)
{
    initializer_fill(spec->initializer, hash_mix(key ^ seed), 0, weights, spec->width);
}

/* Catches up on lazy decay. Async updates may pass each other, so a row can be ahead of `until`. */
static inline void row_decay(float *weights, size_t width, double since, double until)
{
    double factor = exp(MIN(until - since, 0));
    for (size_t j = 0; j < width; j++) {
        weights[j] = (float)(weights[j] * factor);
    }
}
