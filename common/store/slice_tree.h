/* The fixed order in which a step's slices are added: 0+1, 2+3, ..., then (0+1)+(2+3), and so on.
 *
 * Floating-point addition depends on its order. Because the tree does not, a trainer may add up any
 * subtrees that it holds, and the servers the rest, and the sum has the same bits. */
#pragma once

#include "common/base/pool.h"
#include "common/store/gradient.h"

/* The gradient of slices first_slice .. first_slice + slices - 1 for one round. Outside sync mode
 * there are no rounds: `slices` is 0, and the push says how it is to be applied. */
struct push {
    uint32_t first_slice;
    uint32_t slices;
    bool end_of_epoch; /* these slices have no more examples in this epoch */
    struct gradient gradient;
    uint64_t bad_lines;
    struct scaling scaling;           /* for a push of no slices */
    struct spooled_gradient *spooled; /* holds the values, on a pserver with a memory limit */
};

/* What one round of the whole job came to. A round with no examples makes no step. */
struct round_result {
    uint64_t examples;
    double loss;
    bool end_of_epoch;
    uint64_t bad_lines;
};

/* Whether a push's slices are all the leaves below one node. */
bool slice_tree_has_node(const struct push *push, uint32_t slice_count);

/* What adding needs. A zeroed one works on the caller's thread. */
struct tree_adder {
    struct pool *pool;  /* borrowed; large sums are spread over it by key */
    struct shard shard; /* that the keys lie in, if there is a pool */
    struct ARRAY_OF(struct sparse_gradient) sums;
};

void tree_adder_close(struct tree_adder *adder);

/* Adds up siblings until none are left. pushes[0 .. *count) are nodes in ascending order; the sums
 * end up first in the list, and *count becomes their number. */
bool slice_tree_sum(struct push **pushes, size_t *count, uint32_t slice_count,
                    struct tree_adder *adder, const struct schema *schema, struct error *error);

struct round_result push_result(const struct push *push);
