#include "serving/weights_reader.h"

#include <string.h>

#include "common/checkpoint/file_format.h"
#include "serving/pacing.h"

static bool is_wanted(void *context, const struct block_header *header)
{
    (void)context;
    return header->kind != BLOCK_RETENTION && header->kind != BLOCK_EVICTED;
}

static bool fits(const struct weights *weights, const struct block_header *header)
{
    const struct schema *schema = weights->schema;
    size_t total = schema_dense_count(schema);
    size_t first = (size_t)header->place * DENSE_BLOCK_VALUES;
    switch (header->kind) {
    case BLOCK_COUNTERS:
        return schema->table_count <= (size_t)FORMAT_1_TABLES + header->count;
    case BLOCK_DENSE:
        return first < total && header->count == MIN(total - first, DENSE_BLOCK_VALUES);
    case BLOCK_ROWS:
        return header->table < schema->table_count &&
               header->values >= weights->parts[header->table].values;
    default:
        return header->table < schema->table_count;
    }
}

static bool is_known(const struct weights_reader *reader, size_t table, uint64_t key,
                     const float *row)
{
    struct row_part part = reader->weights->parts[table];
    const struct row_map *known = &reader->weights->tables[part.map];
    int64_t number = row_map_number(known, key);
    TRY(number >= 0);
    reader->matched[table].items[number / 64] |= (uint64_t)1 << number % 64;
    const float *own = row_map_row(known, (uint32_t)number) + part.offset;
    return memcmp(own, row, part.values * sizeof(float)) == 0;
}

/* Rows or removals. */
static bool take_rows(struct weights_reader *reader, const struct block *block, struct error *error)
{
    const struct block_header *header = &block->header;
    bool removes = header->kind == BLOCK_REMOVALS;
    for (size_t i = 0; i < header->count; i++) {
        if (i % ROW_MAP_RUN_MAX == 0) {
            pacing_rest();
            joint_rows_prefetch(reader->weights, header->table, block->keys + i,
                                MIN(header->count - i, ROW_MAP_RUN_MAX));
        }
        const float *row = removes ? ROW_REMOVED : block->values + i * header->values;
        if (removes || !reader->matched || !is_known(reader, header->table, block->keys[i], row)) {
            TRY(joint_rows_put(reader->weights, header->table, block->keys[i], row,
                               &reader->scratch, error));
        }
    }
    return true;
}

/* A saved row starts with what is kept of it. */
static bool take_block(void *context, const struct block *block, struct error *error)
{
    struct weights_reader *reader = context;
    struct weights *weights = reader->weights;
    const struct block_header *header = &block->header;
    if (!fits(weights, header)) {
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
    return take_rows(reader, block, error);
}

bool weights_read(struct weights_reader *reader, block_source *source,
                  const struct checkpoint *checkpoint, struct error *error)
{
    struct weights *weights = reader->weights;
    size_t dense_count = schema_dense_count(weights->schema);
    weights->dense = allocate(dense_count + 1, sizeof(float), error);
    weights->log_decays = allocate(weights->schema->table_count + 1, sizeof(double), error);
    TRY(weights->dense && weights->log_decays);
    bool ok = source(checkpoint, &(struct block_visitor){is_wanted, take_block, reader}, error);
    free(reader->scratch.items);
    TRY(ok);
    return reader->dense_read == dense_count ||
           FAIL(error, STATUS_INVALID, "%s lacks some of the dense weights", checkpoint->path);
}
