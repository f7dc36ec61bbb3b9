/* A uniform sample of parsed examples, in bounded memory, and batches made of it in which some
 * columns are those of other examples. */
#pragma once

#include "common/data/features/feature_schema.h"

enum {
    SAMPLE_EXAMPLES_MAX = 1000000,
    SAMPLE_BYTES_MAX = 256 << 20,
};

/* Set the first two, and zero the rest. With a model file, the schema keeps_crossed. */
struct example_sample {
    const struct feature_schema *features;
    uint64_t seed;

    uint64_t seen;
    double dropped_share;  /* an example stays if its draw is at least this */
    struct doubles draws;  /* of those that stay */
    struct batch examples; /* in the order that they came, with no group keys */
};

bool example_sample_add(struct example_sample *sample, const struct batch *batch,
                        struct error *error);
void example_sample_close(struct example_sample *sample);

/* Whether the model's output may depend on the column. */
bool column_is_feature(const struct column *column);

/* The parts of an example that come from another when one column is shuffled. Joined sequences must
 * be equally long, so their columns move together. A zeroed one moves nothing. */
struct moved_parts {
    bool *columns;
    bool *slots; /* group after group */
    bool *numbers;
};

/* Call moved_parts_close() afterwards, also on failure. */
bool moved_parts_init(struct moved_parts *moved, const struct example_sample *sample, size_t column,
                      struct error *error);
void moved_parts_close(struct moved_parts *moved);

/* Sets `batch` to `count` examples from `first` on. Example e has the moved parts of donors[e]. Any
 * thread may call. */
bool example_sample_mix(const struct example_sample *sample, const struct moved_parts *moved,
                        const uint32_t *donors, size_t first, size_t count, struct batch *batch,
                        struct error *error);
