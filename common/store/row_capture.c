#include "common/store/row_capture.h"

enum {
    SCANNED_ROWS = 1024, /* under one hold of the lock */
    SCANNED_BYTES = 128 << 10,
};

static struct captured_values values_of(const struct tracked_table *table, const float *row,
                                        bool weights_only)
{
    if (!weights_only) {
        return (struct captured_values){row, table->layout->values * sizeof(float), NULL, 0};
    }
    return (struct captured_values){row, table->width * sizeof(float), row + table->decay_offset,
                                    table->decay_offset ? sizeof(double) : 0};
}

size_t row_capture_bytes(const struct tracked_table *table, bool weights_only)
{
    return weights_only ? table->width * sizeof(float) + (table->decay_offset ? sizeof(double) : 0)
                        : table->layout->values * sizeof(float);
}

static bool has_expired(const struct tracked_table *table, const float *row, uint32_t step)
{
    return table->ttl_steps &&
           row_age(row, (struct ageing){table->stamp_offset, step}) >= table->ttl_steps;
}

/* A row that has expired since the cut before counts as removed, though it still lies here. */
static inline void show_row(const struct tracked_table *table, const struct partition *partition,
                            enum series series, float *row, struct chars *own)
{
    struct capture *capture = table->changes->series[series].capture;
    uint8_t *marks = row_marks(row);
    struct captured head = {CAPTURED_ROW, (*marks & mark_changed(series)) != 0, table->index,
                            .key = row_key(partition, row)};
    *marks = (uint8_t)((*marks ^ mark_parity(series)) & ~mark_changed(series));
    if (!has_expired(table, row, capture->step)) {
        if (capture->scope.whole || head.changed) {
            capture_add(capture, own, head, values_of(table, row, capture->scope.weights_only));
        }
    } else if (capture->scope.changes && (head.changed || !capture->knows_earlier_step ||
                                          !has_expired(table, row, capture->earlier_step))) {
        head.kind = CAPTURED_REMOVAL;
        capture_add(capture, own, head, (struct captured_values){0});
    }
}

void row_capture_before_update(const struct tracked_table *table, const struct partition *partition,
                               float *row)
{
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        if (changes_await(table->changes, series, *row_marks(row))) {
            show_row(table, partition, series, row, NULL);
        }
    }
}

void row_capture_before_removal(const void *tracked, const struct partition *partition, float *row)
{
    const struct tracked_table *table = tracked;
    row_capture_before_update(table, partition, row);
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        if (table->changes->series[series].removals) {
            removal_log_add(table->changes->series[series].removals,
                            (struct removal){row_key(partition, row), table->index});
        }
    }
}

static void show_sketch(const struct tracked_table *table, struct partition *partition,
                        enum series series, struct chars *own)
{
    if (!(partition->unseen_sketch & mark_parity(series))) {
        return;
    }
    partition->unseen_sketch &= (uint8_t)~mark_parity(series);
    struct capture *capture = table->changes->series[series].capture;
    const struct sketch *sketch = &partition->sketch;
    if (sketch->counters && !capture->scope.weights_only) {
        struct captured head = {CAPTURED_SKETCH, true, table->index,
                                .key = partition_first_key(partition) + sketch->sightings};
        capture_add(capture, own, head,
                    (struct captured_values){sketch->counters, table->sketch_bytes, NULL, 0});
    }
}

void row_capture_before_counting(const struct tracked_table *table, struct partition *partition)
{
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        show_sketch(table, partition, series, NULL);
    }
}

/* A removal moves rows back past the scan, which then starts again. Those that it has seen cost
 * only a look at their marks. */
bool row_capture_scan(const struct tracked_table *table, struct partition *partition,
                      enum series series, struct row_scan *scan, struct chars *buffer)
{
    const struct row_layout *layout = table->layout;
    show_sketch(table, partition, series, buffer);
    if (scan->compactions != partition->compactions) {
        *scan = (struct row_scan){0, partition->compactions};
    }
    size_t most_bytes = buffer->count + SCANNED_BYTES;
    uint32_t end = MIN(partition->rows, scan->next + SCANNED_ROWS);
    while (scan->next < end && buffer->count < most_bytes) {
        uint32_t count;
        float *row = partition_rows_from(partition, layout, scan->next, &count);
        for (; count > 0; count--, scan->next++, row += KEY_VALUES + layout->values) {
            if (changes_await(table->changes, series, *row_marks(row))) {
                show_row(table, partition, series, row, buffer);
            }
        }
    }
    if (scan->next < partition->rows) {
        return false;
    }
    partition->unscanned &= (uint8_t)~mark_parity(series);
    return true;
}
