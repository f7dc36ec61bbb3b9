/* A row's initial values, as every pserver makes them. */
#pragma once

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
