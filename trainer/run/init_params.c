#include "trainer/run/init_params.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/store/shard.h"
#include "trainer/data/dedup.h"

/* So that a load, with its keys, fits in one message. */
enum {
    LOAD_VALUES = 128 << 10
};

struct shape_text {
    char text[TENSOR_RANK_MAX * 24];
};

static struct shape_text shape_text(const uint64_t *shape, size_t rank)
{
    struct shape_text out = {"["};
    for (size_t i = 0; i < rank; i++) {
        text_append(out.text, sizeof out.text, "%s%" PRIu64, i ? ", " : "", shape[i]);
    }
    text_append(out.text, sizeof out.text, "]");
    return out;
}

static bool check_tensor(const struct stored_tensor *tensor, size_t item_bytes,
                         const uint64_t *shape, size_t rank, struct error *error)
{
    if (tensor->item_bytes != item_bytes) {
        return FAIL(error, STATUS_INVALID, "%s is %s, and must be %s", tensor->name, tensor->dtype,
                    item_bytes == sizeof(float) ? "F32" : "I64");
    }
    if (tensor->rank != rank || memcmp(tensor->shape, shape, rank * sizeof *shape) != 0) {
        return FAIL(error, STATUS_INVALID, "%s has the shape %s, and the model needs %s",
                    tensor->name, shape_text(tensor->shape, tensor->rank).text,
                    shape_text(shape, rank).text);
    }
    return true;
}

static const struct stored_tensor *find_part(const struct init_params *params, const char *table,
                                             const char *part)
{
    char name[2 * NAME_BYTES];
    text_format(name, sizeof name, "%s.%s", table, part);
    return safetensors_find(&params->file, name);
}

static bool match_table(struct init_params *params, size_t t, const struct table_spec *table,
                        struct error *error)
{
    const struct stored_tensor *ids = params->ids[t] = find_part(params, table->name, "ids");
    const struct stored_tensor *rows = params->rows[t] = find_part(params, table->name, "rows");
    if (!ids || !rows) {
        return ids == rows ||
               FAIL(error, STATUS_INVALID, "%s needs both .ids and .rows", table->name);
    }
    uint64_t shape[] = {ids->shape[0], table->width};
    return check_tensor(ids, sizeof(uint64_t), shape, 1, error) &&
           check_tensor(rows, sizeof(float), shape, 2, error);
}

static bool is_matched(const struct init_params *params, const struct stored_tensor *tensor)
{
    bool matched = false;
    for (size_t i = 0; i < TENSORS_MAX; i++) {
        matched |= params->tensors[i] == tensor;
    }
    for (size_t t = 0; t < TABLES_MAX; t++) {
        matched |= params->ids[t] == tensor || params->rows[t] == tensor;
    }
    return matched;
}

/* The names of the model's tables and tensors that the file lacks. */
static void list_missing(const struct init_params *params, const struct schema *schema, char *list,
                         size_t capacity)
{
    *list = '\0';
    for (size_t t = 0; t < schema->table_count; t++) {
        if (!params->ids[t]) {
            text_append(list, capacity, "%s%s", *list ? ", " : "", schema->tables[t].name);
        }
    }
    for (size_t i = 0; i < schema->tensor_count; i++) {
        if (!params->tensors[i]) {
            text_append(list, capacity, "%s%s", *list ? ", " : "", schema->tensors[i].name);
        }
    }
}

static bool match_model(struct init_params *params, const struct schema *schema,
                        struct error *error)
{
    bool ok = params->file.tensors.count > 0 || FAIL(error, STATUS_INVALID, "it holds no tensors");
    for (size_t t = 0; ok && t < schema->table_count; t++) {
        ok = match_table(params, t, &schema->tables[t], error);
    }
    for (size_t i = 0; ok && i < schema->tensor_count; i++) {
        const struct tensor_spec *spec = &schema->tensors[i];
        params->tensors[i] = safetensors_find(&params->file, spec->name);
        ok = !params->tensors[i] ||
             check_tensor(params->tensors[i], sizeof(float),
                          (uint64_t[]){spec->rows, spec->columns}, spec->columns ? 2 : 1, error);
    }
    for (size_t i = 0; ok && i < params->file.tensors.count; i++) {
        const struct stored_tensor *tensor = &params->file.tensors.items[i];
        if (!is_matched(params, tensor)) {
            char missing[ERROR_MESSAGE_BYTES];
            list_missing(params, schema, missing, sizeof missing);
            ok = FAIL(error, STATUS_INVALID, "the model has no %s%s%s", tensor->name,
                      *missing ? "; it could take " : "", missing);
        }
    }
    return ok;
}

bool init_params_open(struct init_params *params, const char *path, const struct schema *schema,
                      struct error *error)
{
    *params = (struct init_params){0};
    return (safetensors_open(&params->file, path, error) && match_model(params, schema, error)) ||
           FAIL_WITHIN(error, "%s", path);
}

bool init_params_check_whole(const struct init_params *params, const struct schema *schema,
                             struct error *error)
{
    char missing[ERROR_MESSAGE_BYTES];
    list_missing(params, schema, missing, sizeof missing);
    return !*missing || FAIL(error, STATUS_INVALID, "%s lacks %s", params->file.path, missing);
}

void init_params_close(struct init_params *params)
{
    safetensors_close(&params->file);
}

struct loader {
    const struct safetensors *file;
    struct client *client;
    struct floats values;
    struct floats sorted;
    struct id_group ids;
    struct dedup dedup;
};

static bool read_values(struct loader *loader, const struct stored_tensor *tensor, uint64_t first,
                        size_t count, struct error *error)
{
    return ARRAY_RESERVE(&loader->values, count, error) &&
           safetensors_read(loader->file, tensor, first, count, loader->values.items, error) &&
           (simd->all_finite(loader->values.items, count) ||
            FAIL(error, STATUS_INVALID, "%s holds a value that is not finite", tensor->name));
}

static bool load_tensor(struct loader *loader, const struct stored_tensor *tensor, size_t offset,
                        size_t size, struct error *error)
{
    for (size_t done = 0; done < size; done += LOAD_VALUES) {
        size_t count = MIN(size - done, LOAD_VALUES);
        if (!read_values(loader, tensor, done, count, error)) {
            return false;
        }
        struct load load = {
            .first_dense = offset + done, .dense = loader->values.items, .dense_count = count};
        if (!client_exchange(loader->client, &(struct exchange){.load = &load}, error)) {
            return false;
        }
    }
    return true;
}

/* Sorts a run of rows by key. */
static bool arrange_rows(struct loader *loader, size_t width, struct error *error)
{
    struct id_group *ids = &loader->ids;
    for (size_t i = 0; i < ids->keys.count; i++) {
        ids->keys.items[i] = key_of_id(ids->keys.items[i]);
    }
    if (!dedup_group(&loader->dedup, ids, error) ||
        !ARRAY_RESERVE(&loader->sorted, ids->keys.count * width, error)) {
        return false;
    }
    for (size_t i = 0; i < ids->keys.count; i++) {
        array_copy(loader->sorted.items, ids->index.items[i] * width,
                   loader->values.items + i * width, width, sizeof(float));
    }
    return true;
}

static bool load_table(struct loader *loader, size_t table, const struct stored_tensor *ids,
                       const struct stored_tensor *rows, struct error *error)
{
    size_t width = rows->shape[1];
    for (uint64_t done = 0; done < rows->shape[0]; done += LOAD_VALUES / width) {
        size_t count = MIN(rows->shape[0] - done, LOAD_VALUES / width);
        if (!ARRAY_RESIZE(&loader->ids.keys, count, error) ||
            !safetensors_read(loader->file, ids, done, count, loader->ids.keys.items, error) ||
            !read_values(loader, rows, done * width, count * width, error) ||
            !arrange_rows(loader, width, error)) {
            return false;
        }
        struct load load = {.rows = {table, loader->ids.distinct.items, loader->ids.distinct.count,
                                     loader->sorted.items}};
        if (!client_exchange(loader->client, &(struct exchange){.load = &load}, error)) {
            return false;
        }
    }
    return true;
}

/* Repeated ids may lie far apart, so only the number of stored rows can show them. */
static bool load_all(struct loader *loader, const struct init_params *params,
                     const struct schema *schema, struct error *error)
{
    bool ok = true;
    for (size_t i = 0, offset = 0; ok && i < schema->tensor_count; i++) {
        size_t size = tensor_size(&schema->tensors[i]);
        ok = !params->tensors[i] || load_tensor(loader, params->tensors[i], offset, size, error);
        offset += size;
    }
    uint64_t rows = 0;
    for (size_t t = 0; ok && t < schema->table_count; t++) {
        ok = !params->ids[t] || load_table(loader, t, params->ids[t], params->rows[t], error);
        rows += params->ids[t] ? params->ids[t]->shape[0] : 0;
    }
    struct digest digest = {0};
    if (!ok || !client_exchange(loader->client, &(struct exchange){.digest = &digest}, error)) {
        return false;
    }
    if (digest.rows != rows) {
        return FAIL(error, STATUS_INVALID,
                    "its %" PRIu64 " ids make %" PRIu64 " rows; is an id listed twice?", rows,
                    digest.rows);
    }
    char missing[ERROR_MESSAGE_BYTES];
    list_missing(params, schema, missing, sizeof missing);
    log_info("loaded %s, with %" PRIu64 " row%s%s%s", params->file.path, rows, text_plural(rows),
             *missing ? "; it lacks these, which start as usual: " : "", missing);
    return true;
}

bool init_params_load(const struct init_params *params, const struct schema *schema,
                      struct client *client, struct error *error)
{
    struct loader loader = {.file = &params->file, .client = client};
    bool ok =
        load_all(&loader, params, schema, error) || FAIL_WITHIN(error, "%s", params->file.path);
    free(loader.values.items);
    free(loader.sorted.items);
    id_group_close(&loader.ids);
    dedup_close(&loader.dedup);
    return ok;
}
