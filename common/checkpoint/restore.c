/* A checkpoint opens on any number of pservers, because its blocks are of whole partitions and
 * whole dense blocks, which are also what shards are made of. Each pserver goes through every
 * shard file, and reads only the blocks that are now its own. A block's header is checked against
 * the schema before any of its values are used. */
#include "common/checkpoint/restore.h"

#include <string.h>
#include <sys/param.h>

#include "common/checkpoint/file_format.h"
#include "common/checkpoint/layer_merge.h"
#include "common/checkpoint/reshape.h"
#include "common/store/sparse_table_saving.h"

struct restorer {
    struct store *store;
    uint64_t batches_per_step;        /* as it was saved; 0 if it is the same */
    const Sounder__Order *warm_start; /* or NULL */
};

static bool check_row_size(const struct store *store, const struct block_header *header,
                           struct error *error)
{
    const struct sparse_table *table = store->tables[header->table];
    size_t values = sparse_table_row_values(table) - sparse_table_has_stamps(table);
    if (header->values - header->extra != values) {
        return FAIL(error, STATUS_INVALID,
                    "a block does not fit the model: %s was saved with %u values of weights and "
                    "optimizer state for an embedding, and now has %zu",
                    store->schema.tables[header->table].name, header->values - header->extra,
                    values);
    }
    return true;
}

bool checkpoint_check_block(const struct store *store, const struct block *block,
                            struct error *error)
{
    const struct schema *schema = &store->schema;
    const struct block_header *header = &block->header;
    bool fits = true;
    if (header->kind == BLOCK_DENSE) {
        size_t total = schema_dense_count(schema);
        size_t first = (size_t)header->place * DENSE_BLOCK_VALUES;
        fits = first < total && header->count == MIN(total - first, DENSE_BLOCK_VALUES) &&
               header->values == 1 + schema->dense_rule.optimizer->state_values;
    } else if (header->kind == BLOCK_ROWS) {
        fits = header->table < schema->table_count && header->extra <= 1;
        if (fits) {
            TRY(check_row_size(store, header, error));
        }
        for (size_t i = 0; fits && i < header->count; i++) {
            fits = key_partition(block->keys[i]) == header->place;
        }
    } else if (header->kind == BLOCK_RETENTION || header->kind == BLOCK_REMOVALS) {
        fits = header->table < schema->table_count;
    } else if (header->kind == BLOCK_COUNTERS) {
        fits = schema->table_count <= (size_t)FORMAT_1_TABLES + header->count;
    }
    if (!fits) {
        return FAIL(error, STATUS_INVALID, "a block does not fit the model");
    }
    return true;
}

void checkpoint_take_counters(struct store *store, const struct block_counters *counters)
{
    store->batches = counters->batches;
    store->dense_updates = counters->dense_updates;
    store->sparse_updates = counters->sparse_updates;
    for (size_t t = 0; t < store->schema.table_count; t++) {
        sparse_table_set_log_decay(store->tables[t], counters->log_decays[t]);
    }
}

static bool reshapes(const struct restorer *restorer)
{
    return restorer->warm_start && restorer->warm_start->n_reshapes > 0;
}

/* Evictions are counted for each job. */
static bool is_wanted(void *context, const struct block_header *header)
{
    const struct restorer *restorer = context;
    const struct store *store = restorer->store;
    size_t blocks = howmany(schema_dense_count(&store->schema), DENSE_BLOCK_VALUES);
    struct range own = shard_range(store->shard, header->kind == BLOCK_DENSE ? blocks : PARTITIONS);
    bool is_own = own.begin <= header->place && header->place < own.end;
    switch (header->kind) {
    case BLOCK_DENSE:
        return is_own || reshapes(restorer);
    case BLOCK_ROWS:
    case BLOCK_RETENTION:
        return is_own;
    case BLOCK_EVICTED:
        return !restorer->warm_start && (store->shard.index == 0 || !restorer->batches_per_step);
    default:
        return true;
    }
}

static bool restore_rows(struct sparse_table *table, const struct block *block, struct error *error)
{
    for (size_t i = 0; i < block->header.count; i++) {
        const float *row = block->values + i * block->header.values;
        TRY(sparse_table_restore_row(table, block->keys[i], row, block->header.extra, error));
    }
    return true;
}

/* A sketch of another size is of no use. */
static bool restore_retention(struct store *store, const struct block *block, struct error *error)
{
    const struct block_header *header = &block->header;
    struct sparse_table *table = store->tables[header->table];
    if (store->schema.tables[header->table].frozen) {
        return true;
    }
    sparse_table_restore_room(table, header->place, header->values);
    if (header->count == 0 || header->count != retention_sketch_bytes(&store->schema.retention)) {
        return true;
    }
    struct sketch *sketch = sparse_table_sketch(table, header->place, true, error);
    TRY(sketch->counters);
    sketch->sightings = header->extra;
    memcpy(sketch->counters, block->values, header->count);
    return true;
}

/* With another number of trainers, the schedule and the stamps must still be at the same step. */
static void restore_counters(const struct restorer *restorer, const struct block_counters *counters)
{
    struct store *store = restorer->store;
    uint64_t own = store->schema.batches_per_step;
    checkpoint_take_counters(store, counters);
    if (restorer->batches_per_step && restorer->batches_per_step != own) {
        store->batches = counters->batches / restorer->batches_per_step * own;
    }
}

static bool restore_block(void *context, const struct block *block, struct error *error)
{
    const struct restorer *restorer = context;
    struct store *store = restorer->store;
    const struct block_header *header = &block->header;
    if (header->kind == BLOCK_DENSE && reshapes(restorer)) {
        return reshape_block(store, restorer->warm_start, block, error);
    }
    TRY(checkpoint_check_block(store, block, error));
    size_t first = shard_dense(store->shard, schema_dense_count(&store->schema)).begin;
    switch (header->kind) {
    case BLOCK_ROWS:
        return restore_rows(store->tables[header->table], block, error);
    case BLOCK_RETENTION:
        return restore_retention(store, block, error);
    case BLOCK_DENSE:
        memcpy(dense_table_block(store->dense, (size_t)header->place * DENSE_BLOCK_VALUES - first),
               block->values, (size_t)header->count * header->values * sizeof(float));
        return true;
    case BLOCK_EVICTED:
        store->evicted_before += *block->keys;
        return true;
    case BLOCK_COUNTERS:
        restore_counters(restorer, block->counters);
        return true;
    default:
        return FAIL(error, STATUS_INVALID, "it holds changes where the whole model should be");
    }
}

bool checkpoint_continue(const struct checkpoint *checkpoint, const Sounder__Order *request,
                         struct store *store, struct error *error)
{
    struct restorer restorer = {store, MAX(checkpoint->manifest.batches_per_step, 1), request};
    store->evicted_before = 0;
    if (reshapes(&restorer)) {
        TRY(reshape_begin(store, request, error));
    }
    struct block_visitor visitor = {is_wanted, restore_block, &restorer};
    return checkpoint_read(checkpoint, &visitor, error);
}

bool checkpoint_restore(const struct checkpoint *checkpoint, struct store *store,
                        struct error *error)
{
    return checkpoint_continue(checkpoint, NULL, store, error);
}

bool checkpoint_restore_shard(struct shard_name name, struct store *store, struct error *error)
{
    struct block_visitor visitor = {is_wanted, restore_block, &(struct restorer){.store = store}};
    return block_file_visit(name, &visitor, error);
}
