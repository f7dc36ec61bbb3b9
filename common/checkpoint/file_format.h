/* Which format a model's checkpoints and exports have. docs/checkpoint-format.md describes both. */
#pragma once

#include "common/store/schema.h"

enum {
    FORMAT_1_TABLES = 8,
    FORMAT_1_TENSORS = 256
};

/* The oldest that can hold the model, so that older releases open what they can. */
static inline uint64_t file_format_for(const struct schema *schema, bool has_newer_features)
{
    bool fits = !has_newer_features && schema->table_count <= FORMAT_1_TABLES &&
                schema->tensor_count <= FORMAT_1_TENSORS;
    for (size_t t = 0; fits && t < schema->table_count; t++) {
        fits = !schema->tables[t].frozen && !schema->tables[t].rule.optimizer;
    }
    return fits ? 1 : 2;
}
