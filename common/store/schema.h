/* What trainers declare to a store: its tables, its dense tensors and how they are updated.
 * It is plain data, and says nothing of the model that uses them. */
#pragma once

#include "common/base/limits.h"
#include "common/store/initializer.h"
#include "common/store/optimizer.h"
#include "common/store/schedule.h"

struct update_rule {
    const struct optimizer *optimizer;
    double lr;
    double l2;
    bool all_rows; /* rows outside the batch are updated too */
    double weight_decay;
    double momentum;
    double ftrl_l1;
    double ftrl_l2;
    double ftrl_beta;
};

/* Whether rows outside the batch only shrink, which they can catch up on later. */
bool rule_decays_lazily(const struct update_rule *rule);

enum tensor_kind {
    TENSOR_WEIGHT,
    TENSOR_BIAS,      /* weight decay spares it */
    TENSOR_STATISTIC, /* no optimizer: its "gradient" is a value to move towards */
    TENSOR_KINDS,
};

struct table_spec {
    char name[NAME_BYTES];
    size_t width;
    struct initializer initializer;
    struct update_rule rule; /* with no optimizer, the schema's `sparse_rule` holds */
    bool frozen;             /* it gets no gradients, and keeps no optimizer's state */
};

/* A matrix of rows x columns; with no columns, a vector of `rows` values. */
struct tensor_spec {
    char name[NAME_BYTES];
    size_t rows;
    size_t columns;
    struct initializer initializer;
    enum tensor_kind kind;
};

/* Which rows are stored. Zeroed, all are, for good. */
struct retention {
    uint64_t admit_count;  /* a key gets a row at about this update; up to 255 */
    uint64_t sketch_bytes; /* that count those for one table, over all partitions */
    uint64_t ttl_steps;
    uint64_t memory_limit; /* of one shard; declarations need not agree on it */
};

struct schema {
    uint64_t seed;
    struct update_rule dense_rule;
    struct update_rule sparse_rule;
    struct schedule schedule;
    struct retention retention;
    double statistics_rate;    /* how far a statistic moves in one update */
    uint64_t batches_per_step; /* the schedule's step is the batches applied, over this */
    struct table_spec tables[TABLES_MAX];
    size_t table_count;
    struct tensor_spec tensors[TENSORS_MAX]; /* end to end, they make the dense block */
    size_t tensor_count;
};

/* These fail past the limits. */
bool schema_add_table(struct schema *schema, struct table_spec table, struct error *error);
bool schema_add_tensor(struct schema *schema, struct tensor_spec tensor, struct error *error);

size_t tensor_size(const struct tensor_spec *tensor);
size_t schema_dense_count(const struct schema *schema);

/* Checks the limits, and that names are distinct and numbers usable. */
bool schema_check(const struct schema *schema, struct error *error);

/* Fails, naming the first field in which `offered` differs from `declared`. */
bool schema_match(const struct schema *declared, const struct schema *offered, struct error *error);

/* What the pservers are told in geo mode: the model's tables, with a rule that only adds. */
struct schema geo_shared_schema(const struct schema *schema);
