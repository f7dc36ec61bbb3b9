#include "common/store/store.h"

#include "common/base/gauges.h"
#include "common/base/log.h"

#include <assert.h>
#include <math.h>

static bool find_quotas(const struct store *store, struct quota *quotas, struct error *error)
{
    const struct schema *schema = &store->schema;
    size_t *row_values = allocate(schema->table_count, sizeof *row_values, error);
    TRY(row_values);
    for (size_t t = 0; t < schema->table_count; t++) {
        row_values[t] = sparse_table_size_rows(schema, t);
    }
    bool ok = retention_find_quotas(schema, store->shard, row_values, quotas, error);
    free(row_values);
    return ok;
}

static bool open_tables(struct store *store, struct error *error)
{
    const struct schema *schema = &store->schema;
    struct table_setting setting = {
        .arena = &store->arena, .batches = &store->batches, .changes = &store->changes};
    arena_init(&store->arena);
    store->evicted_before = 0;
    struct quota *quotas = allocate(schema->table_count, sizeof *quotas, error);
    bool ok = quotas && find_quotas(store, quotas, error);
    for (size_t t = 0; ok && t < schema->table_count; t++) {
        setting.extra_values = store->extra_values[t];
        setting.quota = quotas[t];
        store->tables[t] = sparse_table_create(schema, t, setting, error);
        ok = store->tables[t] != NULL;
    }
    free(quotas);
    return ok;
}

static uint64_t count_rows(const struct store *store)
{
    uint64_t rows = 0;
    for (size_t t = 0; t < store->schema.table_count && store->tables[t]; t++) {
        rows += sparse_table_rows(store->tables[t]);
    }
    return rows;
}

static void forget_changes(struct store *store, enum series series)
{
    struct series_state *state = &store->changes.series[series];
    removal_log_destroy(state->removals);
    *state = (struct series_state){0};
}

/* After more removals than this, the whole model is about as small as its changes. */
bool store_count_changes(struct store *store, enum series series, uint64_t baseline_id,
                         struct error *error)
{
    enum {
        REMOVALS_MIN = 1 << 24
    };
    struct series_state *state = &store->changes.series[series];
    forget_changes(store, series);
    if (baseline_id != 0) {
        state->removals = removal_log_create(MAX(2 * count_rows(store), REMOVALS_MIN), error);
        TRY(state->removals);
        state->baseline_id = baseline_id;
    }
    return true;
}

static void close_tables(struct store *store)
{
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        forget_changes(store, series);
    }
    for (size_t t = 0; store->tables && t < store->schema.table_count; t++) {
        sparse_table_destroy(store->tables[t]);
        store->tables[t] = NULL;
    }
    arena_close(&store->arena);
}

static bool open_store(struct store *store, const struct schema *schema, const size_t *extra_values,
                       struct error *error)
{
    TRY(schema_copy(&store->schema, schema, error));
    store->tables = allocate(schema->table_count, sizeof(struct sparse_table *), error);
    store->extra_values = allocate(schema->table_count, sizeof *extra_values, error);
    store->dense = dense_table_create(schema, store->shard, &store->changes, error);
    TRY(store->tables && store->extra_values && store->dense);
    array_copy(store->extra_values, 0, extra_values, extra_values ? schema->table_count : 0,
               sizeof *extra_values);
    return open_tables(store, error);
}

struct store *store_create(const struct schema *schema, struct shard shard,
                           const size_t *extra_values, struct error *error)
{
    struct store *store = allocate(1, sizeof *store, error);
    if (!store) {
        return NULL;
    }
    struct range dense = shard_dense(shard, schema_dense_count(schema));
    store->shard = shard;
    store->rate_scale = 1;
    store->dense_count = dense.end - dense.begin;
    if (!open_store(store, schema, extra_values, error)) {
        store_destroy(store);
        return NULL;
    }
    return store;
}

void store_destroy(struct store *store)
{
    if (store) {
        close_tables(store);
        dense_table_destroy(store->dense);
        schema_close(&store->schema);
        free(store->tables);
        free(store->extra_values);
        free(store);
    }
}

bool store_drop_rows(struct store *store, struct error *error)
{
    close_tables(store);
    return open_tables(store, error);
}

static struct step prepare_step(const struct update_rule *rule, struct step_setting setting,
                                bool sparse)
{
    struct scaling scaling = setting.scaling;
    double lr = rule->lr * setting.lr_factor;
    struct step step = {.update = {.gradient_scale = (float)scaling.factor,
                                   .epsilon = (float)rule->ftrl_beta,
                                   .keep = 1,
                                   .momentum = (float)rule->momentum,
                                   .ftrl_l1 = (float)(lr * rule->ftrl_l1),
                                   .ftrl_l2 = (float)(lr * rule->ftrl_l2)}};
    if (rule_decays_lazily(rule)) {
        step.log_decay = scaling.means * log1p(-lr * (rule->l2 + rule->weight_decay));
    } else {
        step.update.l2 = (float)(scaling.means * rule->l2);
        step.update.keep = (float)pow(1 - lr * rule->weight_decay, scaling.means);
    }
    step.kernel = optimizer_prepare(rule->optimizer, &step.update, lr, setting.count,
                                    sparse && !rule->all_rows);
    return step;
}

static void prepare_dense_steps(struct store *store, double lr_factor, struct scaling scaling,
                                struct step steps[TENSOR_KINDS])
{
    struct step_setting setting = {lr_factor, scaling,
                                   atomic_fetch_add(&store->dense_updates, 1) + 1};
    steps[TENSOR_WEIGHT] = prepare_step(&store->schema.dense_rule, setting, false);
    steps[TENSOR_BIAS] = steps[TENSOR_WEIGHT];
    steps[TENSOR_BIAS].update.keep = 1;
    /* A moving average is SGD with decay and a negative rate. */
    double rate = store->schema.statistics_rate;
    steps[TENSOR_STATISTIC] =
        (struct step){.kernel = simd->sgd,
                      .update = {.gradient_scale = (float)(scaling.factor / MAX(scaling.means, 1)),
                                 .rate = (float)-rate,
                                 .keep = (float)(1 - rate)}};
}

/* Records the gradient's staleness, and returns the factor for the dense learning rate. Every shard
 * gets every push, so its count of updates is about the first shard's. */
static double weigh_staleness(struct store *store, const struct gradient *gradient,
                              struct scaling scaling)
{
    uint64_t version = store_version(store);
    if (gradient->version == 0 || gradient->version > version) {
        return 1;
    }
    uint64_t staleness = version - gradient->version;
    if (store->shard.index == 0) {
        staleness_add(&store->staleness, staleness, scaling.batches);
    }
    bool is_plain_sgd = store->schema.dense_rule.optimizer->state_values == 0;
    return scaling.damped && !is_plain_sgd ? staleness_damping(staleness) : 1;
}

/* A table's own step is made when it is needed, so an update has one size for any model. */
static struct step step_for(const struct store *store, const struct store_update *update,
                            const struct update_rule *rule)
{
    if (rule == &store->schema.sparse_rule) {
        return update->sparse_step;
    }
    struct step step = prepare_step(rule, update->sparse, true);
    step.number = update->sparse_step.number;
    return step;
}

struct store_update store_begin_update(struct store *store, const struct gradient *gradient,
                                       struct scaling scaling)
{
    const struct schema *schema = &store->schema;
    struct store_update update = {.part = scaling.part};
    uint64_t batches = atomic_fetch_add(&store->batches, scaling.batches);
    double lr_factor =
        store->rate_scale * schedule_factor(&schema->schedule, batches / schema->batches_per_step);
    if (scaling.part != PART_ROWS) {
        double damping = weigh_staleness(store, gradient, scaling);
        prepare_dense_steps(store, lr_factor * damping, scaling, update.dense_steps);
    }
    if (scaling.part != PART_DENSE) {
        update.sparse = (struct step_setting){lr_factor, scaling,
                                              atomic_fetch_add(&store->sparse_updates, 1) + 1};
        update.sparse_step = prepare_step(&schema->sparse_rule, update.sparse, true);
        update.sparse_step.number = (uint32_t)(batches / schema->batches_per_step);
        for (size_t t = 0; t < schema->table_count; t++) {
            const struct update_rule *rule = schema_table_rule(schema, t);
            if (rule && rule_decays_lazily(rule)) {
                sparse_table_decay(store->tables[t], step_for(store, &update, rule).log_decay);
            }
        }
    }
    return update;
}

bool store_update_part(struct store *store, const struct store_update *update,
                       struct shard_part part, const float *dense,
                       const struct sparse_gradient *tables, struct error *error)
{
    const struct schema *schema = &store->schema;
    if (update->part != PART_ROWS) {
        dense_table_update(store->dense, update->dense_steps, part.dense, dense);
    }
    if (update->part == PART_DENSE) {
        return true;
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct update_rule *rule = schema_table_rule(schema, t);
        struct sparse_gradient rows =
            sparse_gradient_within(&tables[t], schema->tables[t].width, part.partitions);
        if (!rule || (rows.keys.count == 0 && !rule->all_rows)) {
            continue;
        }
        struct step step = step_for(store, update, rule);
        if (rule->all_rows && !rule_decays_lazily(rule)) {
            step.swept = part.partitions;
        }
        TRY(sparse_table_update(store->tables[t], step, rows.keys.items, rows.keys.count,
                                rows.values.items, &rows.handles, error));
    }
    return true;
}

bool store_check_trainable(const struct store *store, size_t table, size_t rows,
                           struct error *error)
{
    const struct table_spec *spec = &store->schema.tables[table];
    if (spec->frozen && rows > 0) {
        return FAIL(error, STATUS_REFUSED, "the table %s is frozen, and a push has rows for it",
                    spec->name);
    }
    return true;
}

struct application {
    struct store *store;
    const struct gradient *gradient;
    struct store_update update;
    uint32_t parts;
};

static bool apply_part(void *context, size_t thread, size_t index, struct error *error)
{
    (void)thread;
    const struct application *application = context;
    struct store *store = application->store;
    const struct floats *dense = &application->gradient->dense;
    struct shard_part part = shard_divide(store->shard, store->dense_count,
                                          (struct shard){(uint32_t)index, application->parts});
    return store_update_part(store, &application->update, part,
                             dense->count ? dense->items + part.dense.begin : NULL,
                             application->gradient->tables, error);
}

bool store_apply(struct store *store, const struct gradient *gradient, struct scaling scaling,
                 struct pool *pool, struct error *error)
{
    if (gradient->examples == 0) {
        return true;
    }
    assert(gradient->table_count >= store->schema.table_count);
    for (size_t t = 0; t < store->schema.table_count; t++) {
        TRY(store_check_trainable(store, t, gradient->tables[t].keys.count, error));
    }
    struct application application = {
        .store = store,
        .gradient = gradient,
        .update = store_begin_update(store, gradient, scaling),
        .parts = (uint32_t)MAX(MIN(gradient_threads_worth(gradient), (double)pool_size(pool)), 1)};
    return pool_run(pool, apply_part, &application, application.parts, error);
}

struct digest store_digest(struct store *store)
{
    struct digest digest = {.evicted_rows = store->evicted_before,
                            .staleness = staleness_read(&store->staleness)};
    dense_table_digest(store->dense, &digest);
    for (size_t t = 0; t < store->schema.table_count; t++) {
        sparse_table_digest(store->tables[t], &digest);
    }
    return digest;
}

uint64_t store_evicted(const struct store *store)
{
    uint64_t evicted = store->evicted_before;
    for (size_t t = 0; t < store->schema.table_count && store->tables[t]; t++) {
        evicted += sparse_table_evicted(store->tables[t]);
    }
    return evicted;
}

void store_measure(struct store *store)
{
    uint64_t rows = count_rows(store);
    gauge_set(GAUGE_ROWS, (double)rows);
    if (store->staleness.total > 0) {
        struct staleness staleness = staleness_read(&store->staleness);
        gauge_set(GAUGE_GRADIENT_STALENESS_MEDIAN, (double)staleness.median);
        gauge_set(GAUGE_GRADIENT_STALENESS_MAX, (double)staleness.max);
    }
    if (store->schema.retention.memory_limit == 0) {
        return;
    }
    uint64_t evicted = store_evicted(store);
    uint64_t reported = store->evicted_reported;
    gauge_set(GAUGE_EVICTED, (double)evicted);
    if (evicted > MAX(4 * reported, store->evicted_before) &&
        atomic_compare_exchange_strong(&store->evicted_reported, &reported, evicted)) {
        log_warning(
            "--memory-limit is reached with %ju embeddings; %ju idle ones have been evicted so far",
            (uintmax_t)rows, (uintmax_t)evicted);
    }
}
