/* Each partition has a lock, and an index that doubles on its own, so growth holds up one partition
 * in 256, briefly.
 *
 * Rows move only if they can expire or be evicted. In any other table a row's address serves as its
 * handle for as long as the table lives.
 *
 * When SGD decays every row, the table keeps the logarithm of all decay so far, and each row
 * what that was at its last update. A row catches up by e^(the difference): a read computes that,
 * and only an update stores it.
 *
 * A frozen table has no rule and no retention, so its rows are their weights alone.
 *
 * Reads and updates are in sparse_table_access.c. */
#include "common/store/sparse_table.h"

#include "common/base/hash.h"
#include "common/store/initial_rows.h"
#include "common/store/sparse_table_internal.h"

static size_t trained_values(const struct schema *schema, size_t index)
{
    const struct update_rule *rule = schema_table_rule(schema, index);
    size_t width = schema->tables[index].width;
    return rule ? width * (1 + rule->optimizer->state_values) + rule->optimizer->row_state_values
                : width;
}

static bool decays_lazily(const struct schema *schema, size_t index)
{
    const struct update_rule *rule = schema_table_rule(schema, index);
    return rule && rule_decays_lazily(rule);
}

static const struct retention *retention_of(const struct schema *schema, size_t index)
{
    static const struct retention KEEPS_ALL;
    return schema->tables[index].frozen ? &KEEPS_ALL : &schema->retention;
}

size_t sparse_table_size_rows(const struct schema *schema, size_t index)
{
    return trained_values(schema, index) +
           (decays_lazily(schema, index) ? sizeof(double) / sizeof(float) : 0) +
           retention_stamps_rows(retention_of(schema, index));
}

struct sparse_table *sparse_table_create(const struct schema *schema, size_t index,
                                         struct table_setting setting, struct error *error)
{
    static atomic_uint_fast64_t tables_created;
    struct sparse_table *table = allocate(1, sizeof *table, error);
    if (!table) {
        return NULL;
    }
    table->spec = schema->tables[index];
    table->name_hash = hash_string(table->spec.name, 0);
    table->seed = table_seed(schema, index);
    table->decays = decays_lazily(schema, index);
    table->decay_offset = trained_values(schema, index);
    table->extra_offset = sparse_table_size_rows(schema, index);
    table->layout =
        row_layout_for(table->extra_offset + setting.extra_values, setting.arena, setting.quota);
    table->retention = *retention_of(schema, index);
    table->sketch_bytes = retention_sketch_bytes(&table->retention);
    table->stamps = retention_stamps_rows(&table->retention);
    table->mark = table->stamps ? 0 : ++tables_created;
    table->stamp_offset = table->extra_offset - 1;
    table->batches = setting.batches;
    table->batches_per_step = schema->batches_per_step;
    table->tracked = (struct tracked_table){.changes = setting.changes,
                                            .layout = &table->layout,
                                            .index = (uint16_t)index,
                                            .width = table->spec.width,
                                            .decay_offset = table->decays ? table->decay_offset : 0,
                                            .stamp_offset = table->stamp_offset,
                                            .ttl_steps = table->retention.ttl_steps,
                                            .sketch_bytes = table->sketch_bytes};
    table->layout.before_removal = row_capture_before_removal;
    table->layout.context = &table->tracked;
    for (size_t p = 0; p < PARTITIONS; p++) {
        partition_init(&table->partitions[p], p);
    }
    return table;
}

void sparse_table_destroy(struct sparse_table *table)
{
    for (size_t p = 0; table && p < PARTITIONS; p++) {
        partition_close(&table->partitions[p]);
    }
    free(table);
}

size_t sparse_table_extra_offset(const struct sparse_table *table)
{
    return table->extra_offset;
}

double sparse_table_log_decay(const struct sparse_table *table)
{
    return table->log_decay;
}

void sparse_table_set_log_decay(struct sparse_table *table, double log_decay)
{
    table->log_decay = log_decay;
}

uint64_t sparse_table_rows(const struct sparse_table *table)
{
    return table->rows;
}

uint64_t sparse_table_evicted(const struct sparse_table *table)
{
    return table->evicted;
}

void sparse_table_digest(struct sparse_table *table, struct digest *digest)
{
    uint32_t now = steps_done(table);
    digest->evicted_rows += table->evicted;
    for (size_t p = 0; p < PARTITIONS; p++) {
        struct partition *partition = &table->partitions[p];
        pthread_mutex_lock(&partition->lock);
        for (uint32_t n = 0; n < partition->rows; n++) {
            const float *row = partition_row(partition, &table->layout, n);
            if (has_expired(table, row, now)) {
                continue;
            }
            digest->rows++;
            float weights[ROW_WIDTH_MAX];
            sparse_table_weights(table, row, weights);
            digest_add_weights(digest, row_key(partition, row) ^ table->name_hash, weights,
                               table->spec.width);
        }
        pthread_mutex_unlock(&partition->lock);
    }
}
