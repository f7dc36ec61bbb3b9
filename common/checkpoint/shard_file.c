#include "common/checkpoint/shard_file.h"

#include <assert.h>

#include "common/checkpoint/file_format.h"
#include "common/store/sparse_table_saving.h"

enum {
    BLOCK_BYTES = 256 << 10,
    BLOCK_KEYS_MAX = 4096,
    OUTPUTS_MAX = 2,
};

struct block_writer {
    struct block_file file;
    const struct store *store;
    bool weights_only;
    bool changes_only;
    /* Rows or removals gather into one block. The payload has its keys. */
    struct block_header open;
    struct chars payload;
    struct chars values;
};

static bool write_block(struct block_writer *writer, struct block_header header,
                        struct error *error)
{
    TRY(block_file_write(&writer->file, header, &writer->payload, error));
    writer->payload.count = 0;
    return true;
}

static bool end_open_block(struct block_writer *writer, struct error *error)
{
    if (writer->open.count == 0) {
        return true;
    }
    TRY(ARRAY_APPEND(&writer->payload, writer->values.items, writer->values.count, error));
    TRY(write_block(writer, writer->open, error));
    writer->open.count = 0;
    writer->values.count = 0;
    return true;
}

static bool check_finite(const struct captured *captured, size_t weights, struct error *error)
{
    return simd->all_finite((const float *)(captured + 1), weights) ||
           FAIL(error, STATUS_INVALID, "a weight is not finite");
}

static bool add_key(struct block_writer *writer, const struct captured *captured,
                    struct error *error)
{
    struct block_header *open = &writer->open;
    uint32_t kind = captured->kind == CAPTURED_ROW ? BLOCK_ROWS : BLOCK_REMOVALS;
    uint32_t partition = (uint32_t)key_partition(captured->key);
    if (open->kind != kind || open->table != captured->table || open->place != partition ||
        open->count == BLOCK_KEYS_MAX || writer->values.count + captured->bytes > BLOCK_BYTES) {
        TRY(end_open_block(writer, error));
        bool has_stamps = kind == BLOCK_ROWS && !writer->weights_only &&
                          sparse_table_has_stamps(writer->store->tables[captured->table]);
        *open = (struct block_header){kind, captured->table, partition,
                                      .values = captured->bytes / (uint32_t)sizeof(float),
                                      .extra = has_stamps};
    }
    TRY(kind == BLOCK_REMOVALS ||
        check_finite(captured, writer->store->schema.tables[captured->table].width, error));
    TRY(ARRAY_APPEND(&writer->payload, &captured->key, sizeof captured->key, error));
    TRY(ARRAY_APPEND(&writer->values, captured + 1, captured->bytes, error));
    open->count++;
    return true;
}

static bool write_dense(struct block_writer *writer, const struct captured *captured,
                        struct error *error)
{
    size_t count =
        MIN(schema_dense_count(&writer->store->schema) - captured->key * DENSE_BLOCK_VALUES,
            DENSE_BLOCK_VALUES);
    TRY(check_finite(captured, count, error));
    TRY(ARRAY_APPEND(&writer->payload, captured + 1, captured->bytes, error));
    struct block_header header = {BLOCK_DENSE, 0, (uint32_t)captured->key, (uint32_t)count,
                                  .values = (uint32_t)(captured->bytes / sizeof(float) / count)};
    return write_block(writer, header, error);
}

static bool write_retention(struct block_writer *writer, const struct captured *captured,
                            struct error *error)
{
    bool is_room = captured->kind == CAPTURED_ROOM;
    struct block_header header = {.kind = BLOCK_RETENTION,
                                  .table = captured->table,
                                  .place = (uint32_t)key_partition(captured->key),
                                  .count = captured->bytes,
                                  .values = is_room ? (uint32_t)captured->key : 0,
                                  .extra = is_room ? 0 : (uint32_t)captured->key};
    TRY(ARRAY_APPEND(&writer->payload, captured + 1, captured->bytes, error));
    return write_block(writer, header, error);
}

static bool write_captured(struct block_writer *writer, const struct captured *captured,
                           struct error *error)
{
    switch (captured->kind) {
    case CAPTURED_ROW:
        return (writer->changes_only && !captured->changed) || add_key(writer, captured, error);
    case CAPTURED_REMOVAL:
        return !writer->changes_only || add_key(writer, captured, error);
    case CAPTURED_DENSE:
        return end_open_block(writer, error) && write_dense(writer, captured, error);
    default:
        return end_open_block(writer, error) && write_retention(writer, captured, error);
    }
}

static bool write_counters(struct block_writer *writer, const struct snapshot_counters *counters,
                           struct error *error)
{
    struct block_counters head = {counters->batches, counters->dense_updates,
                                  counters->sparse_updates};
    TRY(ARRAY_APPEND(&writer->payload, &head, sizeof head, error));
    size_t tables = writer->store->schema.table_count;
    size_t decays = MAX(tables, FORMAT_1_TABLES);
    for (size_t t = 0; t < decays; t++) {
        double log_decay = t < tables ? counters->log_decays[t] : 0;
        TRY(ARRAY_APPEND(&writer->payload, &log_decay, sizeof log_decay, error));
    }
    struct block_header header = {BLOCK_COUNTERS, .count = (uint32_t)(decays - FORMAT_1_TABLES)};
    TRY(write_block(writer, header, error));
    if (counters->evicted == 0 || writer->weights_only) {
        return true;
    }
    TRY(ARRAY_APPEND(&writer->payload, &counters->evicted, sizeof counters->evicted, error));
    return write_block(writer, (struct block_header){.kind = BLOCK_EVICTED}, error);
}

static bool write_all(struct snapshot *snapshot, const struct shard_output *outputs,
                      struct block_writer *writers, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        TRY(block_file_open(&writers[i].file, outputs[i].name, "wbe", error));
        TRY(write_counters(&writers[i], snapshot_counters(snapshot), error));
    }
    for (;;) {
        const struct captured *captured;
        TRY(snapshot_next(snapshot, &captured, error));
        if (!captured) {
            break;
        }
        for (size_t i = 0; i < count; i++) {
            TRY(write_captured(&writers[i], captured, error));
        }
    }
    for (size_t i = 0; i < count; i++) {
        TRY(end_open_block(&writers[i], error));
        TRY(write_block(&writers[i], (struct block_header){.kind = BLOCK_END}, error));
        TRY(outputs[i].name.unnamed || block_file_sync(&writers[i].file, error));
    }
    return true;
}

bool shard_files_write(struct snapshot *snapshot, bool weights_only, struct shard_output *outputs,
                       size_t count, struct error *error)
{
    assert(count <= OUTPUTS_MAX);
    struct block_writer writers[OUTPUTS_MAX] = {0};
    for (size_t i = 0; i < count; i++) {
        writers[i].store = snapshot_store(snapshot);
        writers[i].weights_only = weights_only;
        writers[i].changes_only = outputs[i].changes_only;
    }
    bool ok = write_all(snapshot, outputs, writers, count, error);
    for (size_t i = 0; i < count; i++) {
        outputs[i].bytes = writers[i].file.offset;
        free(writers[i].payload.items);
        free(writers[i].values.items);
        ok = block_file_close(&writers[i].file, ok, error);
    }
    return ok;
}

bool shard_file_write(struct shard_name name, struct store *store, struct error *error)
{
    struct snapshot *snapshot = snapshot_create(
        store, (struct snapshot_request){SERIES_COPIES, .scope.whole = true}, error);
    bool ok = snapshot &&
              shard_files_write(snapshot, false, &(struct shard_output){.name = name}, 1, error);
    snapshot_destroy(snapshot);
    return ok;
}
