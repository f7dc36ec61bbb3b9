/* A small schema, and random gradients for it. */
#pragma once

#include "common/store/gradient.h"
#include "tests/unit/support.h"

enum {
    WIDTH = 3,
    DENSE = 20000,
    KEY_SPACE = 500
};

/* Its lists last as long as the caller's block. */
#define small_schema(name)                                                                       \
    ((struct schema){.seed = 7,                                                                  \
                     .dense_rule = {optimizer_find(name), .lr = 0.1},                            \
                     .sparse_rule = {optimizer_find(name), .lr = 0.1},                           \
                     .batches_per_step = 1,                                                      \
                     .tables = (struct table_spec[]){{"rows", WIDTH, .initializer = {0, 0.5F}}}, \
                     .table_count = 1,                                                           \
                     .tensors =                                                                  \
                         (struct tensor_spec[]){{"a", 100, 150, {0, 1}, TENSOR_WEIGHT},          \
                                                {"b", DENSE - 15000, 0, {2, 0}, TENSOR_BIAS}},   \
                     .tensor_count = 2})

/* Ascending in n, from 0 to the largest key there is. */
static inline uint64_t nth_key(size_t n)
{
    return n == KEY_SPACE - 1 ? UINT64_MAX : n * (UINT64_MAX / KEY_SPACE);
}

static inline void random_gradient(struct random *random, struct gradient *gradient)
{
    assert_ok(gradient_size_tables(gradient, 1, &error));
    gradient_clear(gradient);
    gradient->examples = 1 + random_below(random, 9);
    gradient->loss = random_unit(random);
    struct sparse_gradient *rows = &gradient->tables[0];
    for (size_t n = 0; n < KEY_SPACE; n++) {
        if (random_below(random, 2)) {
            assert_ok(ARRAY_PUSH(&rows->keys, nth_key(n), &error));
        }
    }
    assert_ok(ARRAY_RESIZE(&rows->values, rows->keys.count * WIDTH, &error));
    assert_ok(ARRAY_RESIZE(&gradient->dense, DENSE, &error));
    fill_random(random, rows->values.items, rows->values.count, 1);
    fill_random(random, gradient->dense.items, DENSE, 1);
}
