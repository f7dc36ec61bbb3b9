/* The gradient of the loss, summed over some examples. A zeroed one is empty. */
#pragma once

#include "common/base/array.h"
#include "common/store/schema.h"

struct sparse_gradient {
    struct keys keys; /* distinct and ascending */
    struct floats values;
};

/* With no examples it holds no values at all. On a server it holds that shard's part only. */
struct gradient {
    uint64_t examples;
    double loss; /* summed, too */
    struct floats dense;
    struct sparse_gradient tables[TABLES_MAX];
};

/* Empties it, and keeps its memory. */
void gradient_clear(struct gradient *gradient);
void gradient_close(struct gradient *gradient);

bool gradient_is_finite(const struct gradient *gradient);

/* Adds `addend` to `sum`, and leaves `addend` unspecified. The two and `scratch` trade memory. */
bool gradient_add(struct gradient *sum, struct gradient *addend, struct gradient *scratch,
                  const struct schema *schema, struct error *error);
