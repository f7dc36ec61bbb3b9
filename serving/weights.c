#include "serving/weights.h"

#include <string.h>

#include "common/checkpoint/layer_merge.h"
#include "common/store/initial_rows.h"
#include "serving/weights_reader.h"

static bool copy_table(struct weights *weights, size_t t, const struct mapped_table *table,
                       struct floats *scratch, struct error *error)
{
    const struct id_index *index = table->index;
    size_t width = weights->schema->tables[t].width;
    weights->parts[t].initial_decay = table->decay;
    for (size_t first = 0; first < index->count; first += ROW_MAP_RUN_MAX) {
        uint64_t keys[ROW_MAP_RUN_MAX];
        size_t count = MIN(index->count - first, ROW_MAP_RUN_MAX);
        for (size_t i = 0; i < count; i++) {
            keys[i] = key_of_id((uint64_t)index->ids[first + i]);
        }
        joint_rows_prefetch(weights, t, keys, count);
        for (size_t i = 0; i < count; i++) {
            TRY(joint_rows_put(weights, t, keys[i], table->rows + (first + i) * width, scratch,
                               error));
        }
    }
    return true;
}

static bool copy_export(struct weights *weights, const struct saved_model *saved,
                        struct error *error)
{
    struct mapped_model mapped = {0};
    struct floats scratch = {0};
    bool ok = mapped_model_open(&mapped, saved, error);
    for (size_t t = 0; ok && t < saved->schema.table_count; t++) {
        ok = copy_table(weights, t, &mapped.tables[t], &scratch, error);
    }
    SWAP(float *, weights->dense, mapped.dense);
    mapped_model_close(&mapped);
    free(scratch.items);
    return ok;
}

bool weights_load(struct weights *weights, const struct saved_model *saved, struct error *error)
{
    *weights = (struct weights){&saved->schema, .parts = row_parts_create(saved, error)};
    TRY(weights->parts);
    weights->tables = row_maps_create(weights, false, error);
    TRY(weights->tables);
    struct weights_reader reader = {.weights = weights};
    TRY(saved->is_checkpoint ? weights_read(&reader, checkpoint_read, &saved->checkpoint, error)
                             : copy_export(weights, saved, error));
    for (size_t t = 0; t < saved->schema.table_count; t++) {
        weights->tables[t].has_readers = true;
    }
    saved_model_unpin(saved);
    return true;
}

bool weights_open(struct weights *weights, const struct saved_model *saved, struct error *error)
{
    if (saved->is_checkpoint) {
        return weights_load(weights, saved, error);
    }
    *weights = (struct weights){.schema = &saved->schema};
    TRY(mapped_model_open(&weights->mapped, saved, error));
    weights->dense = weights->mapped.dense;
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
    free(weights->parts);
    free(weights->log_decays);
    *weights = (struct weights){0};
}

/* From the joint rows of the pull's keys from `first` on. */
static void copy_run(const struct weights *weights, const struct row_pull *pull, size_t first,
                     const float *const *joint, size_t count)
{
    const struct table_spec *spec = &weights->schema->tables[pull->table];
    struct row_part part = weights->parts[pull->table];
    uint64_t seed = table_seed(weights->schema, pull->table);
    bool decays = part.values > spec->width;
    float *out = pull->rows + first * spec->width;
    const float *rows[ROW_MAP_RUN_MAX];
    for (size_t i = 0; i < count; i++) {
        rows[i] = joint_row_part(joint[i], part);
        if (!rows[i]) {
            float *initial = out + i * spec->width;
            table_fill_initial(spec, seed, pull->keys[first + i], initial);
            for (size_t j = 0; part.initial_decay != 1 && j < spec->width; j++) {
                initial[j] = (float)(initial[j] * part.initial_decay);
            }
            rows[i] = initial;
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

static bool search_alike(const struct weights *weights, const struct row_pull *a,
                         const struct row_pull *b)
{
    return a->keys == b->keys && a->count == b->count &&
           weights->parts[a->table].map == weights->parts[b->table].map;
}

static void pull_together(const struct weights *weights, const struct row_pull *pulls,
                          size_t pull_count)
{
    for (size_t first = 0; first < pulls->count; first += ROW_MAP_RUN_MAX) {
        size_t count = MIN(pulls->count - first, ROW_MAP_RUN_MAX);
        const float *joint[ROW_MAP_RUN_MAX];
        joint_rows_find(weights, weights->parts[pulls->table].map, pulls->keys + first, count,
                        joint);
        for (size_t p = 0; p < pull_count; p++) {
            copy_run(weights, &pulls[p], first, joint, count);
        }
    }
}

void weights_pull(const struct weights *weights, const struct row_pulls *pulls)
{
    if (!weights->tables) {
        mapped_model_pull(&weights->mapped, pulls);
        return;
    }
    for (size_t first = 0, end = 0; first < pulls->count; first = end) {
        while (end < pulls->count &&
               search_alike(weights, &pulls->items[first], &pulls->items[end])) {
            end++;
        }
        pull_together(weights, &pulls->items[first], end - first);
    }
}

static size_t count_known(const void *context, size_t table, const uint64_t *keys, size_t count)
{
    const struct weights *weights = context;
    struct row_part part = weights->parts[table];
    size_t known = 0;
    for (size_t first = 0; first < count; first += ROW_MAP_RUN_MAX) {
        const float *rows[ROW_MAP_RUN_MAX];
        size_t run = MIN(count - first, ROW_MAP_RUN_MAX);
        joint_rows_find(weights, part.map, keys + first, run, rows);
        for (size_t i = 0; i < run; i++) {
            known += joint_row_part(rows[i], part) != NULL;
        }
    }
    return known;
}

struct known_keys weights_known_keys(const struct weights *weights)
{
    return weights->tables ? (struct known_keys){count_known, weights}
                           : mapped_model_known_keys(&weights->mapped);
}
