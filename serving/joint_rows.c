#include "serving/joint_rows.h"

/* An export's rows have been decayed. */
static size_t kept_values(const struct saved_model *saved, size_t table)
{
    const struct schema *schema = &saved->schema;
    const struct update_rule *rule = schema_table_rule(schema, table);
    bool decays = saved->is_checkpoint && rule && rule_decays_lazily(rule);
    return schema->tables[table].width + (decays ? sizeof(double) / sizeof(float) : 0);
}

struct row_part *row_parts_create(const struct saved_model *saved, struct error *error)
{
    const struct indexes *groups = &saved->model.graph.table_groups;
    struct row_part *parts = allocate(saved->schema.table_count, sizeof *parts, error);
    for (size_t t = 0; parts && t < saved->schema.table_count; t++) {
        parts[t] = (struct row_part){t, .values = kept_values(saved, t), .initial_decay = 1};
        for (size_t before = 0; t < groups->count && before < t; before++) {
            if (groups->items[before] == groups->items[t]) {
                parts[t].map = parts[before].map;
                parts[t].offset += parts[before].values;
            }
        }
    }
    return parts;
}

bool row_parts_suit(const struct weights *weights, const struct saved_model *other)
{
    bool suit = weights->tables && weights->schema->table_count == other->schema.table_count;
    for (size_t t = 0; suit && t < other->schema.table_count; t++) {
        suit = weights->parts[t].values == kept_values(other, t);
    }
    return suit;
}

struct row_map *row_maps_create(const struct weights *weights, bool are_overlays,
                                struct error *error)
{
    struct row_map *maps = allocate(weights->schema->table_count, sizeof *maps, error);
    for (size_t t = 0; maps && t < weights->schema->table_count; t++) {
        maps[weights->parts[t].map].values += weights->parts[t].values;
        maps[t].is_overlay = are_overlays;
    }
    return maps;
}

void row_maps_destroy(struct row_map *maps, const struct schema *schema)
{
    for (size_t t = 0; maps && t < schema->table_count; t++) {
        row_map_close(&maps[t]);
    }
    free(maps);
}

void joint_rows_find(const struct weights *weights, size_t map, const uint64_t *keys, size_t count,
                     const float **rows)
{
    memset(rows, 0, count * sizeof *rows);
    if (weights->overlays) {
        row_map_find(&weights->overlays[map], keys, count, rows);
    }
    row_map_find(&weights->tables[map], keys, count, rows);
    for (size_t i = 0; weights->overlays && i < count; i++) {
        rows[i] = rows[i] == ROW_REMOVED ? NULL : rows[i];
    }
}

static bool has_parts(const struct weights *weights, size_t map, const float *row)
{
    for (size_t t = map; t < weights->schema->table_count; t++) {
        if (weights->parts[t].map == map && joint_row_part(row, weights->parts[t])) {
            return true;
        }
    }
    return false;
}

bool joint_rows_put(const struct weights *weights, size_t table, uint64_t key, const float *values,
                    struct floats *scratch, struct error *error)
{
    struct row_part part = weights->parts[table];
    struct row_map *map = &(weights->overlays ? weights->overlays : weights->tables)[part.map];
    if (part.values == map->values) {
        return row_map_put(map, key, values, error);
    }
    const float *former;
    joint_rows_find(weights, part.map, &key, 1, &former);
    TRY(ARRAY_RESIZE(scratch, map->values, error));
    float *row = scratch->items;
    if (former) {
        memcpy(row, former, map->values * sizeof(float));
    } else {
        memset(row, 0xff, map->values * sizeof(float));
    }
    if (values == ROW_REMOVED) {
        memset(row + part.offset, 0xff, sizeof(float));
    } else {
        memcpy(row + part.offset, values, part.values * sizeof(float));
    }
    return row_map_put(map, key, has_parts(weights, part.map, row) ? row : ROW_REMOVED, error);
}
