#include "serving/weights.h"

#include <string.h>

#include "common/checkpoint/layer_merge.h"
#include "common/store/initial_rows.h"
#include "serving/weights_reader.h"

bool weights_open(struct weights *weights, const struct saved_model *saved, struct error *error)
{
    *weights = (struct weights){.schema = &saved->schema};
    if (!saved->is_checkpoint) {
        TRY(mapped_model_open(&weights->mapped, saved, error));
        weights->dense = weights->mapped.dense;
        return true;
    }
    weights->tables = row_maps_create(&saved->schema, false, error);
    struct weights_reader reader = {weights, .rows = weights->tables};
    TRY(weights->tables && weights_read(&reader, checkpoint_read, &saved->checkpoint, error));
    for (size_t t = 0; t < saved->schema.table_count; t++) {
        weights->tables[t].has_readers = true;
    }
    saved_model_unpin(saved);
    return true;
}

void weights_close(struct weights *weights)
{
    if (weights->dense != weights->mapped.dense) {
        free(weights->dense);
    }
    mapped_model_close(&weights->mapped);
    row_maps_destroy(weights->tables, weights->schema);
    row_maps_destroy(weights->overlays, weights->schema);
    free(weights->log_decays);
    *weights = (struct weights){0};
}

static void find_rows(const struct weights *weights, size_t table, const uint64_t *keys,
                      size_t count, const float **rows)
{
    memset(rows, 0, count * sizeof *rows);
    if (weights->overlays) {
        row_map_find(&weights->overlays[table], keys, count, rows);
    }
    row_map_find(&weights->tables[table], keys, count, rows);
    for (size_t i = 0; weights->overlays && i < count; i++) {
        rows[i] = rows[i] == ROW_REMOVED ? NULL : rows[i];
    }
}

static void pull_run(const struct weights *weights, const struct row_pull *pull, uint64_t seed,
                     size_t first, size_t count)
{
    const struct table_spec *spec = &weights->schema->tables[pull->table];
    bool decays = weights->tables[pull->table].values > spec->width;
    float *out = pull->rows + first * spec->width;
    const float *rows[ROW_MAP_RUN_MAX];
    find_rows(weights, pull->table, pull->keys + first, count, rows);
    for (size_t i = 0; i < count; i++) {
        if (!rows[i]) {
            rows[i] = out + i * spec->width;
            table_fill_initial(spec, seed, pull->keys[first + i], out + i * spec->width);
        }
    }
    simd->copy_rows(out, rows, count, spec->width);
    for (size_t i = 0; decays && i < count; i++, out += spec->width) {
        double since = 0;
        if (rows[i] != out) {
            memcpy(&since, rows[i] + spec->width, sizeof since);
        }
        row_decay(out, spec->width, since, weights->log_decays[pull->table]);
    }
}

void weights_pull(const struct weights *weights, const struct row_pulls *pulls)
{
    if (!weights->tables) {
        mapped_model_pull(&weights->mapped, pulls);
        return;
    }
    for (const struct row_pull *pull = pulls->items; pull < pulls->items + pulls->count; pull++) {
        uint64_t seed = table_seed(weights->schema, pull->table);
        for (size_t first = 0; first < pull->count; first += ROW_MAP_RUN_MAX) {
            pull_run(weights, pull, seed, first, MIN(pull->count - first, ROW_MAP_RUN_MAX));
        }
    }
}

static size_t count_known(const void *weights, size_t table, const uint64_t *keys, size_t count)
{
    size_t known = 0;
    for (size_t first = 0; first < count; first += ROW_MAP_RUN_MAX) {
        const float *rows[ROW_MAP_RUN_MAX];
        size_t run = MIN(count - first, ROW_MAP_RUN_MAX);
        find_rows(weights, table, keys + first, run, rows);
        for (size_t i = 0; i < run; i++) {
            known += rows[i] != NULL;
        }
    }
    return known;
}

struct known_keys weights_known_keys(const struct weights *weights)
{
    return weights->tables ? (struct known_keys){count_known, weights}
                           : mapped_model_known_keys(&weights->mapped);
}
