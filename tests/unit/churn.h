/* Small stores whose rows come, expire and are evicted all the time. */
#pragma once

#include "common/base/sort.h"
#include "common/store/store.h"
#include "tests/unit/gradients.h"

enum {
    KEYS_MAX = 900 /* in a step */
};

/* It holds two partitions, so a few hundred keys fill it. */
static const struct shard SHARD = {0, PARTITIONS / 2};

static inline struct schema random_schema(struct random *random)
{
    static const char *const OPTIMIZERS[] = {"sgd", "adagrad", "adam"};
    const char *optimizer = OPTIMIZERS[random_below(random, COUNT_OF(OPTIMIZERS))];
    struct schema schema;
    assert_ok(schema_copy(&schema, &small_schema(optimizer), &error));
    schema.tensor_count = 0;
    schema.sparse_rule.all_rows = random_below(random, 4) == 0;
    schema.sparse_rule.l2 = 0.01;
    schema.retention = (struct retention){
        .admit_count = random_below(random, 4) == 0 ? 2 : 0,
        .sketch_bytes = PARTITIONS * 4096,
        .ttl_steps = random_below(random, 5) == 0 ? 0 : 3 + random_below(random, 30),
        .memory_limit = (80 + random_below(random, 40)) << 10};
    return schema;
}

/* Some ids come often, some come back after they have expired, and most never do. */
static inline void random_step(struct random *random, size_t width, struct gradient *gradient)
{
    assert_ok(gradient_size_tables(gradient, 1, &error));
    struct keys *keys = &gradient->tables[0].keys;
    size_t drawn = 1 + random_below(random, KEYS_MAX);
    assert_ok(ARRAY_RESIZE(keys, drawn, &error));
    for (size_t i = 0; i < drawn; i++) {
        uint64_t id = random_below(random, (uint64_t)1 << (8 + random_below(random, 12)));
        keys->items[i] = key_of_id(id) >> 7;
    }
    sort_in_place((int64_t *)keys->items, drawn);
    keys->count = 1;
    for (size_t i = 1; i < drawn; i++) {
        keys->items[keys->count] = keys->items[i];
        keys->count += keys->items[i] != keys->items[keys->count - 1];
    }
    struct floats *values = &gradient->tables[0].values;
    assert_ok(ARRAY_RESIZE(values, keys->count * width, &error));
    fill_random(random, values->items, values->count, 1);
    gradient->examples = 1;
}
