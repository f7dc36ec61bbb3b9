/* The gradient of the loss, summed over some examples. A zeroed one is empty. */
#pragma once

#include "common/base/array.h"
#include "common/store/row_handles.h"
#include "common/store/schema.h"
#include "common/store/shard.h"

struct sparse_gradient {
    struct keys keys; /* distinct and ascending */
    struct floats values;
    struct row_handles handles; /* of all the keys, or else empty */
};

void sparse_gradient_close(struct sparse_gradient *rows);

/* Those of the rows that lie in the partitions. The result borrows their memory. */
struct sparse_gradient sparse_gradient_within(const struct sparse_gradient *rows, size_t width,
                                              struct range partitions);

/* Sets `out` to a + b. */
bool sparse_gradient_merge(struct sparse_gradient *out, const struct sparse_gradient *a,
                           const struct sparse_gradient *b, size_t width, struct error *error);

/* With no examples it holds no values at all. On a server it holds that shard's part only. */
struct gradient {
    uint64_t examples;
    double loss;      /* summed, too */
    uint64_t version; /* store_version() of the oldest weights that it used, or 0 if unknown */
    struct floats dense;
    struct sparse_gradient *tables; /* with examples, one for each of the schema's */
    size_t table_count;
};

/* Gives it at least so many tables, and keeps what it holds. New ones are empty. */
bool gradient_size_tables(struct gradient *gradient, size_t count, struct error *error);

enum gradient_part {
    PART_ALL,
    PART_DENSE,
    PART_ROWS
};

/* How a summed gradient makes one update. */
struct scaling {
    double factor;    /* the values are multiplied by this */
    double means;     /* how many batches' mean gradients that adds up to; L2 counts as often */
    uint64_t batches; /* how far it moves the schedule */
    enum gradient_part part;
    bool damped; /* the dense step shrinks with the gradient's staleness */
};

/* The update of one sync step: the mean over its examples. */
struct scaling gradient_mean(const struct gradient *gradient);

/* Empties it, and keeps its memory. */
void gradient_clear(struct gradient *gradient);
void gradient_clear_rows(struct gradient *gradient);
void gradient_close(struct gradient *gradient);

/* How many threads are worth waking to add or apply it. Those of several gradients add up. */
double gradient_threads_worth(const struct gradient *gradient);

bool gradient_is_finite(const struct gradient *gradient);

/* The end of every message about a value that is no longer finite. */
#define DIVERGED ", so training has diverged; try a lower --lr or --sparse-lr"

/* Fails, naming the step, unless the gradient is finite. */
bool gradient_check(const struct gradient *gradient, uint64_t step, struct error *error);

/* Likewise for the sum of a round's pushes. */
bool gradient_check_sum(const struct gradient *sum, struct error *error);

/* Adds `addend` to `sum`, and leaves `addend` unspecified. The two and `scratch` trade memory. */
bool gradient_add(struct gradient *sum, struct gradient *addend, struct gradient *scratch,
                  const struct schema *schema, struct error *error);

/* Scales all but the statistics down, if their norm is above `most`. */
void gradient_clip(struct gradient *gradient, const struct schema *schema, double most);
