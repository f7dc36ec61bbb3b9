/* One example as a format has read it, and its way into a batch. */
#pragma once

#include "common/data/features/feature_schema.h"
#include "common/data/formats/cell.h"

struct feature {
    uint64_t key;
    uint32_t slot;
    float value;
};

/* A zeroed one is ready. It keeps its memory from one example to the next. */
struct example {
    float label;
    float weight;
    uint64_t group;                           /* the key of an ignored --group-by column */
    struct doubles numbers;                   /* as they were written; NaN where missing */
    struct ARRAY_OF(struct feature) features; /* in any order of slots */
    struct chars spelling;                    /* scratch */
    struct indexes counts;                    /* likewise */
};

bool example_clear(struct example *example, const struct feature_schema *features,
                   struct error *error);
void example_close(struct example *example);

bool example_add_feature(struct example *example, struct feature feature, struct error *error);

/* Reads a value of a column of any role. `index` counts the column's values in this example. */
bool example_add_cell(struct example *example, const struct feature_schema *features,
                      const struct column *column, size_t index, struct cell cell,
                      struct error *error);

/* These read words that must not be missing. */
bool example_read_weight(struct example *example, struct span word, char decimal,
                         struct error *error);
bool example_read_value(struct span word, float *value, struct error *error);

/* Transforms the numeric features, and adds the example to the batch. */
bool example_store(struct example *example, const struct feature_schema *features,
                   struct batch *batch, struct error *error);

/* For formats that take other columns too: the slot and the seed of a name's ids. */
struct destination {
    bool wanted;
    uint32_t slot;
    uint64_t seed;
};

struct destination example_destination(const struct feature_schema *features, struct span name);
