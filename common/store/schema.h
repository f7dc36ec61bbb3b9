/* What trainers declare to a store: its tables, its dense tensors and how they are updated.
 * It says nothing of the model that uses them. */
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
    bool frozen;             /* only a load changes it, and it keeps no optimizer's state */
    uint32_t memory_share;   /* of the rows that a memory limit allows; 0 counts as 1 */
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

/* A zeroed one is empty. A copy by assignment borrows the two lists. */
struct schema {
    uint64_t seed;
    struct update_rule dense_rule;
    struct update_rule sparse_rule;
    struct schedule schedule;
    struct retention retention;
    double statistics_rate;    /* how far a statistic moves in one update */
    uint64_t batches_per_step; /* the schedule's step is the batches applied, over this */
    struct table_spec *tables;
    size_t table_count;
    struct tensor_spec *tensors; /* end to end, they make the dense block */
    size_t tensor_count;
    size_t table_capacity;
    size_t tensor_capacity;
};

/* These fail past the limits. They may move the list that they add to. */
bool schema_add_table(struct schema *schema, struct table_spec table, struct error *error);
bool schema_add_tensor(struct schema *schema, struct tensor_spec tensor, struct error *error);

/* Gives `copy` lists of its own. Call schema_close() afterwards, also on failure. */
bool schema_copy(struct schema *copy, const struct schema *schema, struct error *error);

/* Frees and empties the lists. */
void schema_close(struct schema *schema);

/* The rule that a table is updated by; NULL if it is frozen. */
const struct update_rule *schema_table_rule(const struct schema *schema, size_t index);

size_t tensor_size(const struct tensor_spec *tensor);
size_t schema_dense_count(const struct schema *schema);

/* Checks the limits, and that names are distinct and numbers usable. */
bool schema_check(const struct schema *schema, struct error *error);

/* Fails, naming the first field in which `offered` differs from `declared`. */
bool schema_match(const struct schema *declared, const struct schema *offered, struct error *error);

/* Turns it into that of a published model, whose rows have no optimizer state and no stamps. */
void schema_keep_weights_only(struct schema *schema);

/* Turns a model's schema into what the pservers are told in geo mode: the same tables, with a rule
 * that only adds. Fails if geo mode cannot honour a table's own rule. */
bool schema_share_for_geo(struct schema *schema, struct error *error);
