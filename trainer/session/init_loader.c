#include "trainer/session/init_loader.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/watch.h"
#include "common/checkpoint/layer_merge.h"
#include "common/checkpoint/restore.h"
#include "common/data/dedup.h"
#include "trainer/session/vector_file.h"

/* So that a load, with its keys, fits in one message. */
enum {
    LOAD_VALUES = 128 << 10
};

struct loader {
    const struct init_params *params;
    const struct schema *schema;
    struct client *client;
    struct store *row_format; /* it tells how a checkpoint's rows are laid out, and stays empty */
    uint64_t rows;
    size_t saved_table; /* of a checkpoint's rows that have been gathered, and are yet to be sent */
    struct floats values;
    struct floats sorted;
    struct id_group ids;
    struct dedup dedup;
};

static bool read_values(struct loader *loader, const struct stored_tensor *tensor, uint64_t first,
                        size_t count, struct error *error)
{
    TRY(ARRAY_RESERVE(&loader->values, count, error));
    TRY(safetensors_read(&loader->params->file, tensor, first, count, loader->values.items, error));
    if (!simd->all_finite(loader->values.items, count)) {
        return FAIL(error, STATUS_INVALID, "%s holds a value that is not finite", tensor->name);
    }
    return true;
}

static bool send_dense(struct loader *loader, size_t first, const float *values, size_t count,
                       struct error *error)
{
    struct load load = {.first_dense = first, .dense = values, .dense_count = count};
    return client_exchange(loader->client, &(struct exchange){.load = &load}, error);
}

static bool load_tensor(struct loader *loader, const struct stored_tensor *tensor, size_t offset,
                        size_t size, struct error *error)
{
    for (size_t done = 0; done < size; done += LOAD_VALUES) {
        size_t count = MIN(size - done, LOAD_VALUES);
        TRY(read_values(loader, tensor, done, count, error));
        TRY(send_dense(loader, offset + done, loader->values.items, count, error));
    }
    return true;
}

/* Sends the loader's keys and values, sorted. */
static bool send_rows(struct loader *loader, size_t table, struct error *error)
{
    struct id_group *ids = &loader->ids;
    size_t width = loader->schema->tables[table].width;
    TRY(dedup_group(&loader->dedup, ids, error));
    TRY(ARRAY_RESERVE(&loader->sorted, ids->keys.count * width, error));
    for (size_t i = 0; i < ids->keys.count; i++) {
        array_copy(loader->sorted.items, ids->index.items[i] * width,
                   loader->values.items + i * width, width, sizeof(float));
    }
    loader->rows += ids->keys.count;
    struct load load = {
        .rows = {table, ids->distinct.items, ids->distinct.count, loader->sorted.items}};
    return client_exchange(loader->client, &(struct exchange){.load = &load}, error);
}

static bool load_table(struct loader *loader, size_t table, struct error *error)
{
    const struct init_params *params = loader->params;
    const struct stored_tensor *rows = params->rows[table];
    struct keys *keys = &loader->ids.keys;
    size_t width = rows->shape[1];
    for (uint64_t done = 0; done < rows->shape[0]; done += LOAD_VALUES / width) {
        size_t count = MIN(rows->shape[0] - done, LOAD_VALUES / width);
        TRY(ARRAY_RESIZE(keys, count, error));
        TRY(safetensors_read(&params->file, params->ids[table], done, count, keys->items, error));
        TRY(read_values(loader, rows, done * width, count * width, error));
        for (size_t i = 0; i < count; i++) {
            keys->items[i] = key_of_id(keys->items[i]);
        }
        TRY(send_rows(loader, table, error));
    }
    return true;
}

static bool load_file(struct loader *loader, struct error *error)
{
    const struct init_params *params = loader->params;
    for (size_t i = 0, offset = 0; i < loader->schema->tensor_count; i++) {
        size_t size = tensor_size(&loader->schema->tensors[i]);
        if (params->tensors[i]) {
            TRY(load_tensor(loader, params->tensors[i], offset, size, error));
        }
        offset += size;
    }
    for (size_t t = 0; t < loader->schema->table_count; t++) {
        if (params->ids[t]) {
            TRY(load_table(loader, t, error));
        }
    }
    return true;
}

static bool load_dense_block(struct loader *loader, const struct block *block, struct error *error)
{
    size_t first = (size_t)block->header.place * DENSE_BLOCK_VALUES;
    for (size_t i = 0, offset = 0; i < loader->schema->tensor_count; i++) {
        const struct stored_tensor *saved = loader->params->tensors[i];
        size_t size = tensor_size(&loader->schema->tensors[i]);
        size_t begin = saved ? MAX(first, saved->offset) : 0;
        size_t end = saved ? MIN(first + block->header.count, saved->offset + size) : 0;
        if (begin < end) {
            TRY(send_dense(loader, offset + begin - saved->offset, block->values + (begin - first),
                           end - begin, error));
        }
        offset += size;
    }
    return true;
}

static bool send_gathered_rows(struct loader *loader, struct error *error)
{
    if (loader->ids.keys.count == 0) {
        return true;
    }
    const struct stored_tensor *const *saved = loader->params->rows;
    size_t table = 0;
    size_t count = loader->schema->table_count;
    while (table < count && (!saved[table] || saved[table]->offset != loader->saved_table)) {
        table++;
    }
    TRY(table == count || send_rows(loader, table, error));
    loader->ids.keys.count = 0;
    loader->values.count = 0;
    return true;
}

/* A small table has 256 blocks of a few rows each, so they are gathered into one load. */
static bool load_rows_block(struct loader *loader, const struct block *block, struct error *error)
{
    const struct block_header *header = &block->header;
    if (header->table != loader->saved_table || loader->values.count >= LOAD_VALUES) {
        TRY(send_gathered_rows(loader, error));
    }
    loader->saved_table = header->table;
    size_t width = loader->row_format->schema.tables[header->table].width;
    size_t held = loader->values.count;
    TRY(ARRAY_APPEND(&loader->ids.keys, block->keys, header->count, error));
    TRY(ARRAY_RESIZE(&loader->values, held + header->count * width, error));
    for (size_t i = 0; i < header->count; i++) {
        sparse_table_weights(loader->row_format->tables[header->table],
                             block->values + i * header->values,
                             loader->values.items + held + i * width);
    }
    return true;
}

static bool load_block(void *context, const struct block *block, struct error *error)
{
    struct loader *loader = context;
    TRY(checkpoint_check_block(loader->row_format, block, error));
    if (block->header.kind == BLOCK_COUNTERS) {
        checkpoint_take_counters(loader->row_format, block->counters);
        return true;
    }
    if (block->header.kind == BLOCK_DENSE) {
        return load_dense_block(loader, block, error);
    }
    return block->header.kind != BLOCK_ROWS || load_rows_block(loader, block, error);
}

static bool load_checkpoint(struct loader *loader, const struct saved_model *saved,
                            struct error *error)
{
    loader->row_format = store_create(&saved->schema, (struct shard){0, 1}, NULL, error);
    TRY(loader->row_format);
    TRY(checkpoint_read(&saved->checkpoint, &(struct block_visitor){NULL, load_block, loader},
                        error));
    return send_gathered_rows(loader, error);
}

/* Repeated ids may lie far apart, so only the number of stored rows can show them. `before` were
 * stored before the loader's. */
static bool check_stored(const struct loader *loader, uint64_t before, struct error *error)
{
    struct digest digest = {0};
    TRY(client_exchange(loader->client, &(struct exchange){.digest = &digest}, error));
    if (digest.evicted_rows > 0) {
        return FAIL(error, STATUS_REFUSED,
                    "its %" PRIu64 " embeddings do not fit in --memory-limit", loader->rows);
    }
    if (digest.rows - before != loader->rows) {
        return FAIL(error, STATUS_INVALID,
                    "its %" PRIu64 " ids make %" PRIu64 " embeddings; is an id listed twice?",
                    loader->rows, digest.rows - before);
    }
    return true;
}

static bool load_all(struct loader *loader, struct error *error)
{
    const struct init_params *params = loader->params;
    TRY(params->saved ? load_checkpoint(loader, params->saved, error) : load_file(loader, error));
    TRY(check_stored(loader, 0, error));
    char list[ERROR_MESSAGE_BYTES];
    init_params_list_left_out(params, loader->schema, list, sizeof list);
    if (*list) {
        log_warning("the model lacks these of %s, or has them in another shape: %s",
                    params->file.path, list);
    }
    init_params_list_missing(params, loader->schema, list, sizeof list);
    log_info("loaded %s, with %" PRIu64 " embedding%s%s%s", params->file.path, loader->rows,
             text_plural(loader->rows), *list ? "; it lacks these, which start as usual: " : "",
             list);
    return true;
}

static void loader_close(struct loader *loader)
{
    store_destroy(loader->row_format);
    free(loader->values.items);
    free(loader->sorted.items);
    id_group_close(&loader->ids);
    dedup_close(&loader->dedup);
}

bool init_params_load(const struct init_params *params, const struct schema *schema,
                      struct client *client, struct error *error)
{
    struct loader loader = {params, schema, .client = client};
    bool ok = load_all(&loader, error) || FAIL_WITHIN(error, "%s", params->file.path);
    loader_close(&loader);
    return ok;
}

bool initial_dense_load(const float *values, const struct schema *schema, struct client *client,
                        struct error *error)
{
    struct loader loader = {.client = client};
    for (size_t t = 0, offset = 0; t < schema->tensor_count; t++) {
        size_t size = tensor_size(&schema->tensors[t]);
        if (!simd->all_finite(values + offset, size)) {
            return FAIL(error, STATUS_INVALID, "%s starts with a value that is not finite",
                        schema->tensors[t].name);
        }
        offset += size;
    }
    size_t count = schema_dense_count(schema);
    for (size_t done = 0; done < count; done += LOAD_VALUES) {
        TRY(send_dense(&loader, done, values + done, MIN(count - done, LOAD_VALUES), error));
    }
    return true;
}

static bool load_vectors(struct loader *loader, size_t table, struct vector_file *file,
                         struct error *error)
{
    struct digest before = {0};
    TRY(client_exchange(loader->client, &(struct exchange){.digest = &before}, error));
    do {
        loader->ids.keys.count = 0;
        loader->values.count = 0;
        TRY(vector_file_read(file, LOAD_VALUES / file->width, &loader->ids.keys, &loader->values,
                             error));
        TRY(loader->ids.keys.count == 0 || send_rows(loader, table, error));
        TRY(watch_continue(error));
    } while (loader->ids.keys.count > 0);
    if (loader->rows == 0) {
        return FAIL(error, STATUS_INVALID, "%s holds no vectors", file->path);
    }
    if (!check_stored(loader, before.rows, error)) {
        return FAIL_WITHIN(error, "%s", file->path);
    }
    log_info("the table %s starts with %" PRIu64 " embedding%s from %s",
             loader->schema->tables[table].name, loader->rows, text_plural(loader->rows),
             file->path);
    return true;
}

static bool load_source(const struct model *model, size_t table, struct client *client,
                        const struct deadline *deadline, struct error *error)
{
    struct source_path path = model_source_path(model, table);
    const struct input *input = model->features->inputs.list.items;
    while (!input_has_ids(input) || input->group != table) {
        input++;
    }
    struct vector_file file = {input, model->schema.tables[table].width, .path = path.text};
    struct loader loader = {.schema = &model->schema, .client = client};
    bool ok =
        vector_file_open(&file, deadline, error) && load_vectors(&loader, table, &file, error);
    vector_file_close(&file);
    loader_close(&loader);
    return ok;
}

bool table_sources_load(const struct model *model, const struct init_params *params,
                        struct client *client, const struct deadline *deadline, struct error *error)
{
    for (size_t t = 0; t < model->table_sources.count; t++) {
        bool is_given = params->ids && params->ids[t];
        if (*model->table_sources.items[t] && !is_given &&
            !load_source(model, t, client, deadline, error)) {
            return FAIL_WITHIN(error, "the table %s", model->schema.tables[t].name);
        }
    }
    return true;
}
