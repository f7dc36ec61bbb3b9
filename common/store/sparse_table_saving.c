#include "common/store/sparse_table_saving.h"

#include <string.h>

#include "common/store/sparse_table_internal.h"

size_t sparse_table_row_values(const struct sparse_table *table)
{
    return table->layout.values;
}

bool sparse_table_has_stamps(const struct sparse_table *table)
{
    return table->stamps;
}

bool sparse_table_restore_row(struct sparse_table *table, uint64_t key, const float *values,
                              bool stamped, struct error *error)
{
    /* Only at the very limit, so that a shard that fitted when it was saved comes back whole. */
    struct partition *partition = &table->partitions[key_partition(key)];
    if (table->layout.quota.rows && partition->rows >= table->layout.quota.rows) {
        pthread_mutex_lock(&partition->lock);
        partition->room = 0;
        make_room(table, partition, steps_done(table));
        pthread_mutex_unlock(&partition->lock);
    }
    float *row;
    TRY(sparse_table_open_rows(table, &key, 1, &row, error));
    memcpy(row, values, (table->extra_offset - table->stamps) * sizeof(float));
    if (table->stamps) {
        uint32_t now = steps_done(table);
        memcpy(row + table->stamp_offset,
               stamped ? (const void *)(values + table->stamp_offset) : &now, sizeof now);
    }
    if (stamped == table->stamps) {
        *row_marks(row) &= (uint8_t)~mark_changed(SERIES_SAVES);
    }
    return true;
}

uint32_t sparse_table_room(const struct sparse_table *table, size_t partition)
{
    return table->layout.quota.rows ? (uint32_t)MAX(table->partitions[partition].room, 0) : 0;
}

void sparse_table_restore_room(struct sparse_table *table, size_t partition, uint32_t room)
{
    retention_restore_room(&table->partitions[partition], &table->layout, room);
}

void sparse_table_begin_scan(struct sparse_table *table, enum series series,
                             struct range partitions)
{
    for (size_t p = partitions.begin; p < partitions.end; p++) {
        struct partition *partition = &table->partitions[p];
        pthread_mutex_lock(&partition->lock); /* another series may be scanning */
        partition->unscanned |= mark_parity(series);
        partition->unseen_sketch |= mark_parity(series);
        pthread_mutex_unlock(&partition->lock);
    }
}

bool sparse_table_scan(struct sparse_table *table, enum series series, size_t partition,
                       struct row_scan *scan, struct chars *buffer)
{
    struct partition *scanned = &table->partitions[partition];
    TRY(capture_try_lock(&scanned->lock));
    bool is_done = row_capture_scan(&table->tracked, scanned, series, scan, buffer);
    pthread_mutex_unlock(&scanned->lock);
    return is_done;
}

size_t sparse_table_captured_bytes(const struct sparse_table *table, bool weights_only)
{
    return row_capture_bytes(&table->tracked, weights_only);
}

/* Rows lie in the order of their creation, so the sample is spread evenly over each partition. */
double sparse_table_changed_share(struct sparse_table *table, enum series series,
                                  struct range partitions, size_t samples)
{
    size_t seen = 0;
    size_t changed = 0;
    for (size_t p = partitions.begin; p < partitions.end && seen < samples; p++) {
        struct partition *partition = &table->partitions[p];
        pthread_mutex_lock(&partition->lock);
        uint32_t stride = partition->rows / (uint32_t)samples + 1;
        for (uint32_t n = stride / 2; n < partition->rows; n += stride, seen++) {
            uint8_t marks = *row_marks(partition_row(partition, &table->layout, n));
            changed += (marks & mark_changed(series)) != 0;
        }
        pthread_mutex_unlock(&partition->lock);
    }
    return (double)changed / (double)MAX(seen, 1);
}
