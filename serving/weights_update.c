#include "serving/weights_update.h"

#include "common/checkpoint/layer_merge.h"
#include "serving/pacing.h"
#include "serving/weights_reader.h"

static bool begin(struct weights *next, const struct weights *current, const struct schema *schema,
                  struct error *error)
{
    *next = (struct weights){schema, .parts = current->parts, .tables = current->tables};
    next->overlays = row_maps_create(next, true, error);
    return next->overlays != NULL;
}

bool weights_read_delta(struct weights *next, const struct weights *current,
                        const struct checkpoint *version, struct error *error)
{
    TRY(begin(next, current, current->schema, error));
    struct weights_reader reader = {.weights = next};
    return weights_read(&reader, checkpoint_visit_delta, version, error);
}

bool weights_can_become(const struct weights *current, const struct saved_model *saved)
{
    return saved->is_checkpoint && row_parts_suit(current, saved);
}

static bool remove_unmatched(const struct weights *next, size_t table, const struct keys *matched,
                             struct error *error)
{
    struct row_part part = next->parts[table];
    const struct row_map *map = &next->tables[part.map];
    struct floats scratch = {0};
    uint64_t key;
    const float *row;
    bool ok = true;
    for (struct row_cursor cursor = {0}; ok && row_map_next(map, &cursor, &key, &row);) {
        int64_t number = row_map_number(map, key);
        ok = (matched->items[number / 64] >> number % 64 & 1) || !joint_row_part(row, part) ||
             joint_rows_put(next, table, key, ROW_REMOVED, &scratch, error);
    }
    free(scratch.items);
    return ok;
}

static bool read_difference(struct weights *next, const struct saved_model *saved,
                            struct keys *matched, struct error *error)
{
    size_t tables = saved->schema.table_count;
    for (size_t t = 0; t < tables; t++) {
        size_t rows = next->tables[next->parts[t].map].numbered;
        matched[t].items = allocate(rows / 64 + 1, sizeof(uint64_t), error);
        TRY(matched[t].items);
    }
    struct weights_reader reader = {next, .matched = matched};
    TRY(weights_read(&reader, checkpoint_read, &saved->checkpoint, error));
    saved_model_unpin(saved);
    for (size_t t = 0; t < tables; t++) {
        TRY(remove_unmatched(next, t, &matched[t], error));
    }
    return true;
}

bool weights_read_difference(struct weights *next, const struct weights *current,
                             const struct saved_model *saved, struct error *error)
{
    TRY(begin(next, current, &saved->schema, error));
    struct keys *matched = allocate(saved->schema.table_count, sizeof *matched, error);
    bool ok = matched && read_difference(next, saved, matched, error);
    for (size_t t = 0; matched && t < saved->schema.table_count; t++) {
        free(matched[t].items);
    }
    free(matched);
    return ok;
}

void weights_abandon(struct weights *weights)
{
    weights->parts = NULL;
    weights->tables = NULL;
    weights_close(weights);
}

/* The removals, or the rows. A run's keys are looked up together first, only so that their cache
 * misses overlap. */
static bool merge_some(const struct row_map *overlay, bool removals, struct row_map *table,
                       struct error *error)
{
    struct row_cursor cursor = {0};
    for (size_t count = ROW_MAP_RUN_MAX; count == ROW_MAP_RUN_MAX;) {
        uint64_t keys[ROW_MAP_RUN_MAX];
        const float *rows[ROW_MAP_RUN_MAX];
        count = 0;
        while (count < ROW_MAP_RUN_MAX &&
               row_map_next(overlay, &cursor, &keys[count], &rows[count])) {
            count += (rows[count] == ROW_REMOVED) == removals;
        }
        pacing_rest();
        row_map_find(table, keys, count, (const float *[ROW_MAP_RUN_MAX]){0});
        for (size_t i = 0; i < count; i++) {
            TRY(row_map_put(table, keys[i], rows[i], error));
        }
    }
    return true;
}

/* Removals go first, so that new keys get their rows. */
bool weights_merge(const struct weights *weights, struct error *error)
{
    for (size_t t = 0; t < weights->schema->table_count; t++) {
        TRY(merge_some(&weights->overlays[t], true, &weights->tables[t], error));
        TRY(merge_some(&weights->overlays[t], false, &weights->tables[t], error));
    }
    return true;
}

void weights_free_overlays(const struct weights *weights)
{
    row_maps_destroy(weights->overlays, weights->schema);
    for (size_t t = 0; t < weights->schema->table_count; t++) {
        row_map_reclaim(&weights->tables[t]);
    }
}
