#include "serving/weights_update.h"

#include "common/checkpoint/layer_merge.h"
#include "serving/weights_reader.h"

static bool begin(struct weights *next, const struct weights *current, const struct schema *schema,
                  struct error *error)
{
    *next = (struct weights){schema, .tables = current->tables,
                             .overlays = row_maps_create(schema, true, error)};
    return next->overlays != NULL;
}

bool weights_read_delta(struct weights *next, const struct weights *current,
                        const struct checkpoint *version, struct error *error)
{
    TRY(begin(next, current, current->schema, error));
    struct weights_reader reader = {next, .rows = next->overlays};
    return weights_read(&reader, checkpoint_visit_delta, version, error);
}

bool weights_can_become(const struct weights *current, const struct saved_model *saved)
{
    return saved->is_checkpoint && row_maps_suit(current->tables, current->schema, &saved->schema);
}

static bool remove_unmatched(const struct row_map *table, const struct keys *matched,
                             struct row_map *overlay, struct error *error)
{
    uint64_t key;
    const float *row;
    for (struct row_cursor cursor = {0}; row_map_next(table, &cursor, &key, &row);) {
        int64_t number = row_map_number(table, key);
        TRY((matched->items[number / 64] >> number % 64 & 1) ||
            row_map_put(overlay, key, ROW_REMOVED, error));
    }
    return true;
}

static bool read_difference(struct weights *next, const struct saved_model *saved,
                            struct keys *matched, struct error *error)
{
    size_t tables = saved->schema.table_count;
    for (size_t t = 0; t < tables; t++) {
        matched[t].items = allocate(next->tables[t].numbered / 64 + 1, sizeof(uint64_t), error);
        TRY(matched[t].items);
    }
    struct weights_reader reader = {next, next->overlays, next->tables, .matched = matched};
    TRY(weights_read(&reader, checkpoint_read, &saved->checkpoint, error));
    saved_model_unpin(saved);
    for (size_t t = 0; t < tables; t++) {
        TRY(remove_unmatched(&next->tables[t], &matched[t], &next->overlays[t], error));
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
    weights->tables = NULL;
    weights_close(weights);
}

/* Removals go first, so that new keys get their rows. */
bool weights_merge(const struct weights *weights, struct error *error)
{
    for (size_t t = 0; t < weights->schema->table_count; t++) {
        for (int removes = 1; removes >= 0; removes--) {
            uint64_t key;
            const float *row;
            struct row_cursor cursor = {0};
            while (row_map_next(&weights->overlays[t], &cursor, &key, &row)) {
                TRY((row == ROW_REMOVED) != removes ||
                    row_map_put(&weights->tables[t], key, row, error));
            }
        }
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
