#include "serving/weights_reader.h"

#include <string.h>

#include "common/checkpoint/file_format.h"

static size_t kept_values(const struct schema *schema, size_t table)
{
    const struct update_rule *rule = schema_table_rule(schema, table);
    bool decays = rule && rule_decays_lazily(rule);
    return schema->tables[table].width + (decays ? sizeof(double) / sizeof(float) : 0);
}

struct row_map *row_maps_create(const struct schema *schema, bool are_overlays, struct error *error)
{
    struct row_map *maps = allocate(schema->table_count, sizeof *maps, error);
    for (size_t t = 0; maps && t < schema->table_count; t++) {
        maps[t].values = kept_values(schema, t);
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

bool row_maps_suit(const struct row_map *maps, const struct schema *own, const struct schema *other)
{
    bool suit = maps && own->table_count == other->table_count;
    for (size_t t = 0; suit && t < own->table_count; t++) {
        suit = maps[t].values == kept_values(other, t);
    }
    return suit;
}

static bool is_wanted(void *context, const struct block_header *header)
{
    (void)context;
    return header->kind != BLOCK_RETENTION && header->kind != BLOCK_EVICTED;
}

static bool fits(const struct schema *schema, const struct block_header *header)
{
    size_t total = schema_dense_count(schema);
    size_t first = (size_t)header->place * DENSE_BLOCK_VALUES;
    switch (header->kind) {
    case BLOCK_COUNTERS:
        return schema->table_count <= (size_t)FORMAT_1_TABLES + header->count;
    case BLOCK_DENSE:
        return first < total && header->count == MIN(total - first, DENSE_BLOCK_VALUES);
    case BLOCK_ROWS:
        return header->table < schema->table_count &&
               header->values >= kept_values(schema, header->table);
    default:
        return header->table < schema->table_count;
    }
}

static bool is_known(const struct weights_reader *reader, size_t table, uint64_t key,
                     const float *row)
{
    const struct row_map *known = &reader->known[table];
    int64_t number = row_map_number(known, key);
    TRY(number >= 0);
    reader->matched[table].items[number / 64] |= (uint64_t)1 << number % 64;
    return memcmp(row_map_row(known, (uint32_t)number), row, known->values * sizeof(float)) == 0;
}

/* A saved row starts with what is kept of it. */
static bool take_block(void *context, const struct block *block, struct error *error)
{
    struct weights_reader *reader = context;
    struct weights *weights = reader->weights;
    const struct block_header *header = &block->header;
    if (!fits(weights->schema, header)) {
        return FAIL(error, STATUS_INVALID, "a block does not fit the model");
    }
    if (header->kind == BLOCK_COUNTERS) {
        array_copy(weights->log_decays, 0, block->counters->log_decays,
                   weights->schema->table_count, sizeof(double));
        return true;
    }
    if (header->kind == BLOCK_DENSE) {
        array_copy(weights->dense, (size_t)header->place * DENSE_BLOCK_VALUES, block->values,
                   header->count, sizeof(float));
        reader->dense_read += header->count;
        return true;
    }
    for (size_t i = 0; i < header->count; i++) {
        bool removes = header->kind == BLOCK_REMOVALS;
        const float *row = removes ? ROW_REMOVED : block->values + i * header->values;
        if (removes || !reader->known || !is_known(reader, header->table, block->keys[i], row)) {
            TRY(row_map_put(&reader->rows[header->table], block->keys[i], row, error));
        }
    }
    return true;
}

bool weights_read(struct weights_reader *reader, block_source *source,
                  const struct checkpoint *checkpoint, struct error *error)
{
    struct weights *weights = reader->weights;
    size_t dense_count = schema_dense_count(weights->schema);
    weights->dense = allocate(dense_count + 1, sizeof(float), error);
    weights->log_decays = allocate(weights->schema->table_count + 1, sizeof(double), error);
    TRY(weights->dense && weights->log_decays);
    TRY(source(checkpoint, &(struct block_visitor){is_wanted, take_block, reader}, error));
    return reader->dense_read == dense_count ||
           FAIL(error, STATUS_INVALID, "%s lacks some of the dense weights", checkpoint->path);
}
