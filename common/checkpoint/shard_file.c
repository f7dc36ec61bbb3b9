/* Each block's checksum is seeded with the checkpoint's id, the shard's index and the block's
 * offset, and the last block is BLOCK_END. So a block that is damaged, moved or from another
 * checkpoint is noticed, as is a file that is cut short. A weight that is not finite is never
 * written. */
#include "common/checkpoint/shard_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/file_sync.h"
#include "common/base/hash.h"
#include "common/base/watch.h"
#include "common/checkpoint/manifest.h"

enum {
    BLOCK_BYTES = 256 << 10,
    PAYLOAD_BYTES_MAX = 4 << 20
};

struct shard_file {
    char path[PATH_MAX];
    FILE *stream;
    bool borrowed;
    uint64_t seed;
    uint64_t offset;
    struct chars payload;
    struct watch watch; /* from open_file() to close_file() */
};

static bool file_error(const struct shard_file *file, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "%s: %s", file->path, strerror(errno));
}

/* Call close_file() afterwards, also on failure. */
static bool open_file(struct shard_file *file, struct shard_name name, const char *mode,
                      struct error *error)
{
    *file = (struct shard_file){.seed = hash_mix(name.checkpoint_id + name.index)};
    text_format(file->path, sizeof file->path, "%s/shard-%u", name.folder, name.index);
    watch_begin(&file->watch, mode[0] == 'w' ? WATCH_WRITE : WATCH_READ, file->path);
    if (name.unnamed) {
        rewind(name.unnamed);
    }
    file->borrowed = name.unnamed != NULL;
    file->stream = name.unnamed ? name.unnamed : fopen(file->path, mode);
    return file->stream || file_error(file, error);
}

/* Keeps an earlier failure's error. */
static bool close_file(struct shard_file *file, bool ok, struct error *error)
{
    free(file->payload.items);
    bool closed = !file->stream || (file->borrowed ? fflush : fclose)(file->stream) == 0;
    watch_end(&file->watch);
    return ok && !closed ? file_error(file, error) : ok;
}

static uint64_t checksum(const struct shard_file *file, const struct block_header *header)
{
    uint64_t seed = hash_bytes(header, sizeof *header, file->seed + file->offset);
    return hash_bytes(file->payload.items, file->payload.count, seed);
}

static void step_past_block(struct shard_file *file, size_t payload_bytes)
{
    file->offset += sizeof(struct block_header) + payload_bytes + sizeof(uint64_t);
}

/* Writes the header, the file's payload and their checksum, and empties the payload. */
static bool write_block(struct shard_file *file, struct block_header header, struct error *error)
{
    uint64_t sum = checksum(file, &header);
    bool ok =
        fwrite(&header, sizeof header, 1, file->stream) == 1 &&
        fwrite(file->payload.items, 1, file->payload.count, file->stream) == file->payload.count &&
        fwrite(&sum, sizeof sum, 1, file->stream) == 1;
    step_past_block(file, file->payload.count);
    file->payload.count = 0;
    return ok ? watch_continue(error) : file_error(file, error);
}

static bool add_weights(struct shard_file *file, const float *values, size_t weights, size_t bytes,
                        struct error *error)
{
    if (!simd->all_finite(values, weights)) {
        return FAIL(error, STATUS_INVALID, "a weight is not finite");
    }
    return ARRAY_APPEND(&file->payload, values, bytes, error);
}

static bool write_rows(struct shard_file *file, struct store *store, uint32_t index,
                       uint32_t partition, struct error *error)
{
    struct sparse_table *table = store->tables[index];
    enum {
        ROWS_MAX = 4096
    };
    size_t row_bytes = sparse_table_row_values(table) * sizeof(float);
    size_t most = MIN(BLOCK_BYTES / row_bytes, ROWS_MAX);
    uint64_t keys[ROWS_MAX];
    const float *rows[ROWS_MAX];
    for (size_t cursor = 0, count;
         (count = sparse_table_list(table, partition, &cursor, most, keys, rows));) {
        TRY(ARRAY_APPEND(&file->payload, keys, count * sizeof *keys, error));
        for (size_t i = 0; i < count; i++) {
            TRY(add_weights(file, rows[i], store->schema.tables[index].width, row_bytes, error));
        }
        struct block_header header = {.kind = BLOCK_ROWS,
                                      .table = index,
                                      .place = partition,
                                      .count = (uint32_t)count,
                                      .values = (uint32_t)(row_bytes / sizeof(float)),
                                      .extra = sparse_table_has_stamps(table)};
        TRY(write_block(file, header, error));
    }
    return true;
}

static bool write_retention(struct shard_file *file, struct store *store, uint32_t index,
                            uint32_t partition, struct error *error)
{
    struct sparse_table *table = store->tables[index];
    const struct sketch *sketch = sparse_table_sketch(table, partition, false, error);
    size_t bytes = sketch->counters ? retention_sketch_bytes(&store->schema.retention) : 0;
    struct block_header header = {.kind = BLOCK_RETENTION,
                                  .table = index,
                                  .place = partition,
                                  .count = (uint32_t)bytes,
                                  .values = sparse_table_room(table, partition),
                                  .extra = sketch->sightings};
    if (header.count == 0 && header.values == 0) {
        return true;
    }
    TRY(ARRAY_APPEND(&file->payload, sketch->counters, bytes, error));
    return write_block(file, header, error);
}

static bool write_dense(struct shard_file *file, struct store *store, struct error *error)
{
    size_t values = 1 + store->schema.dense_rule.optimizer->state_values;
    struct range own = shard_dense(store->shard, schema_dense_count(&store->schema));
    for (size_t at = own.begin; at < own.end; at += DENSE_BLOCK_VALUES) {
        size_t count = MIN(own.end - at, DENSE_BLOCK_VALUES);
        const float *block = dense_table_block(store->dense, at - own.begin);
        struct block_header header = {.kind = BLOCK_DENSE,
                                      .place = (uint32_t)(at / DENSE_BLOCK_VALUES),
                                      .count = (uint32_t)count,
                                      .values = (uint32_t)values};
        TRY(add_weights(file, block, count, count * values * sizeof(float), error));
        TRY(write_block(file, header, error));
    }
    return true;
}

static bool write_counters(struct shard_file *file, const struct store *store, struct error *error)
{
    struct block_counters counters = {.batches = store->batches,
                                      .dense_updates = store->dense_updates,
                                      .sparse_updates = store->sparse_updates};
    TRY(ARRAY_APPEND(&file->payload, &counters, sizeof counters, error));
    size_t tables = store->schema.table_count;
    size_t decays = MAX(tables, FORMAT_1_TABLES);
    for (size_t t = 0; t < decays; t++) {
        double log_decay = t < tables ? sparse_table_log_decay(store->tables[t]) : 0;
        TRY(ARRAY_APPEND(&file->payload, &log_decay, sizeof log_decay, error));
    }
    struct block_header header = {.kind = BLOCK_COUNTERS,
                                  .count = (uint32_t)(decays - FORMAT_1_TABLES)};
    return write_block(file, header, error);
}

static bool write_store(struct shard_file *file, struct store *store, struct error *error)
{
    TRY(write_counters(file, store, error));
    uint64_t evicted = store_evicted(store);
    if (evicted != 0) {
        TRY(ARRAY_APPEND(&file->payload, &evicted, sizeof evicted, error));
        TRY(write_block(file, (struct block_header){.kind = BLOCK_EVICTED}, error));
    }
    TRY(write_dense(file, store, error));
    struct range own = shard_range(store->shard, PARTITIONS);
    for (uint32_t t = 0; t < store->schema.table_count; t++) {
        for (size_t p = own.begin; p < own.end; p++) {
            TRY(write_rows(file, store, t, (uint32_t)p, error));
            TRY(write_retention(file, store, t, (uint32_t)p, error));
        }
    }
    return write_block(file, (struct block_header){.kind = BLOCK_END}, error);
}

bool shard_file_write(struct shard_name name, struct store *store, uint64_t *bytes,
                      struct error *error)
{
    struct shard_file file;
    bool ok = open_file(&file, name, "wbe", error) && write_store(&file, store, error) &&
              file_prepare_close(fileno(file.stream), file.path, error);
    *bytes = file.offset;
    return close_file(&file, ok, error);
}

bool shard_file_sync(struct shard_name name, struct error *error)
{
    struct shard_file file;
    bool ok =
        open_file(&file, name, "r+be", error) && file_sync(fileno(file.stream), file.path, error);
    return close_file(&file, ok, error);
}

static bool damaged(const struct shard_file *file, struct error *error)
{
    if (ferror(file->stream)) {
        return file_error(file, error);
    }
    return FAIL(error, STATUS_INVALID, "%s is %s, in the block at byte %" PRIu64, file->path,
                feof(file->stream) ? "cut short" : "damaged", file->offset);
}

/* More than PAYLOAD_BYTES_MAX if the header makes no sense. */
static uint64_t payload_bytes(const struct block_header *header)
{
    uint64_t values =
        (uint64_t)MIN(header->count, PAYLOAD_BYTES_MAX) * header->values * sizeof(float);
    switch (header->kind) {
    case BLOCK_COUNTERS:
        return sizeof(struct block_counters) +
               ((uint64_t)FORMAT_1_TABLES + header->count) * sizeof(double);
    case BLOCK_DENSE:
        return header->values ? values : UINT64_MAX;
    case BLOCK_ROWS:
        return header->count * sizeof(uint64_t) + values;
    case BLOCK_RETENTION:
        return header->count;
    case BLOCK_EVICTED:
        return sizeof(uint64_t);
    case BLOCK_END:
        return 0;
    default:
        return UINT64_MAX;
    }
}

static bool read_block(struct shard_file *file, const struct block_visitor *visitor,
                       struct block_header *header, struct error *error)
{
    if (fread(header, sizeof *header, 1, file->stream) != 1 ||
        payload_bytes(header) > PAYLOAD_BYTES_MAX) {
        return damaged(file, error);
    }
    size_t bytes = payload_bytes(header);
    uint64_t sum;
    if (header->kind != BLOCK_END && visitor->wants && !visitor->wants(visitor->context, header)) {
        step_past_block(file, bytes);
        return fseek(file->stream, (long)(bytes + sizeof sum), SEEK_CUR) == 0 ||
               file_error(file, error);
    }
    file->payload.count = 0;
    TRY(ARRAY_RESERVE(&file->payload, bytes + 1, error));
    file->payload.count = fread(file->payload.items, 1, bytes, file->stream);
    if (fread(&sum, sizeof sum, 1, file->stream) != 1 ||
        !CHECKSUM_HOLDS(sum == checksum(file, header))) {
        return damaged(file, error);
    }
    step_past_block(file, bytes);
    const void *payload = file->payload.items;
    size_t keys = header->kind == BLOCK_ROWS ? header->count : 0;
    struct block block = {.header = *header,
                          .counters = payload,
                          .keys = payload,
                          .values = (const void *)((const uint64_t *)payload + keys)};
    if (header->kind != BLOCK_END && visitor->take &&
        !visitor->take(visitor->context, &block, error)) {
        return FAIL_WITHIN(error, "%s", file->path);
    }
    return true;
}

bool shard_file_read(struct shard_name name, const struct block_visitor *visitor,
                     struct error *error)
{
    struct shard_file file;
    struct block_header header = {0};
    bool ok = open_file(&file, name, "rbe", error);
    if (!ok && errno == ENOENT) {
        error->status = STATUS_INVALID;
    }
    while (ok && header.kind != BLOCK_END) {
        ok = read_block(&file, visitor, &header, error) && watch_continue(error);
    }
    if (ok && fgetc(file.stream) != EOF) {
        ok = damaged(&file, error);
    }
    return close_file(&file, ok, error);
}
