#include "common/saved/init_params.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"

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
    if (!ids && !rows) {
        return true;
    }
    if (!ids || !rows) {
        return FAIL(error, STATUS_INVALID, "%s needs both .ids and .rows", table->name);
    }
    if (params->takes_what_fits && rows->rank == 2 && rows->shape[1] != table->width) {
        params->ids[t] = params->rows[t] = NULL;
        return true;
    }
    uint64_t shape[] = {ids->shape[0], table->width};
    TRY(check_tensor(ids, sizeof(uint64_t), shape, 1, error));
    return check_tensor(rows, sizeof(float), shape, 2, error);
}

static bool is_matched(const struct init_params *params, const struct schema *schema,
                       const struct stored_tensor *tensor)
{
    bool matched = false;
    for (size_t i = 0; i < schema->tensor_count; i++) {
        matched |= params->tensors[i] == tensor;
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        matched |= params->ids[t] == tensor || params->rows[t] == tensor;
    }
    return matched;
}

void init_params_list_missing(const struct init_params *params, const struct schema *schema,
                              char *list, size_t capacity)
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

void init_params_list_left_out(const struct init_params *params, const struct schema *schema,
                               char *list, size_t capacity)
{
    *list = '\0';
    for (size_t i = 0; i < params->file.tensors.count; i++) {
        const struct stored_tensor *tensor = &params->file.tensors.items[i];
        if (tensor->item_bytes == sizeof(float) && !is_matched(params, schema, tensor)) {
            text_append(list, capacity, "%s%s", *list ? ", " : "", tensor->name);
        }
    }
}

static bool check_any_matched(const struct init_params *params, const struct schema *schema,
                              struct error *error)
{
    for (size_t i = 0; i < params->file.tensors.count; i++) {
        if (is_matched(params, schema, &params->file.tensors.items[i])) {
            return true;
        }
    }
    return FAIL(error, STATUS_INVALID,
                "none of its tables and tensors has the name and the shape of one of the model's");
}

static bool check_all_matched(const struct init_params *params, const struct schema *schema,
                              struct error *error)
{
    for (size_t i = 0; i < params->file.tensors.count; i++) {
        const struct stored_tensor *tensor = &params->file.tensors.items[i];
        if (!is_matched(params, schema, tensor)) {
            char missing[ERROR_MESSAGE_BYTES];
            init_params_list_missing(params, schema, missing, sizeof missing);
            return FAIL(error, STATUS_INVALID, "the model has no %s%s%s", tensor->name,
                        *missing ? "; it could take " : "", missing);
        }
    }
    return true;
}

static bool match_model(struct init_params *params, const struct schema *schema,
                        struct error *error)
{
    if (params->file.tensors.count == 0) {
        return FAIL(error, STATUS_INVALID, "it holds no tensors");
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        TRY(match_table(params, t, &schema->tables[t], error));
    }
    for (size_t i = 0; i < schema->tensor_count; i++) {
        const struct tensor_spec *spec = &schema->tensors[i];
        const uint64_t shape[] = {spec->rows, spec->columns};
        params->tensors[i] = safetensors_find(&params->file, spec->name);
        if (params->tensors[i] &&
            !check_tensor(params->tensors[i], sizeof(float), shape, shape[1] ? 2 : 1, error)) {
            TRY(params->takes_what_fits);
            params->tensors[i] = NULL;
        }
    }
    return params->takes_what_fits ? check_any_matched(params, schema, error)
                                   : check_all_matched(params, schema, error);
}

/* A tensor's `offset` is its place among the dense weights, or its table's number. */
static bool list_tensor(struct safetensors *file, const char *name, const char *suffix, size_t rows,
                        size_t columns, uint64_t offset, struct error *error)
{
    size_t item_bytes = strcmp(suffix, ".ids") == 0 ? sizeof(uint64_t) : sizeof(float);
    struct stored_tensor tensor = {.item_bytes = item_bytes,
                                   .rank = columns ? 2 : 1,
                                   .shape = {rows, columns},
                                   .offset = offset};
    text_format(tensor.name, sizeof tensor.name, "%s%s", name, suffix);
    return ARRAY_PUSH(&file->tensors, tensor, error);
}

static bool open_checkpoint(struct init_params *params, const char *path, struct error *error)
{
    params->file = (struct safetensors){path, .fd = -1};
    params->saved = allocate(1, sizeof *params->saved, error);
    TRY(params->saved);
    TRY(saved_model_open(params->saved, path, error));
    params->features = params->saved->facts.features;
    params->signature = params->saved->facts.signature;
    const struct schema *saved = &params->saved->schema;
    for (size_t t = 0; t < saved->table_count; t++) {
        const struct table_spec *table = &saved->tables[t];
        TRY(list_tensor(&params->file, table->name, ".ids", 1, 0, t, error));
        TRY(list_tensor(&params->file, table->name, ".rows", 1, table->width, t, error));
    }
    for (size_t i = 0, offset = 0; i < saved->tensor_count; i++) {
        const struct tensor_spec *spec = &saved->tensors[i];
        TRY(list_tensor(&params->file, spec->name, "", spec->rows, spec->columns, offset, error));
        offset += tensor_size(spec);
    }
    return true;
}

bool init_params_open(struct init_params *params, const char *path, struct error *error)
{
    *params = (struct init_params){0};
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        if (!open_checkpoint(params, path, error)) {
            return FAIL_WITHIN(error, "--init-params");
        }
        return true;
    }
    if (!safetensors_open(&params->file, path, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    struct export_facts facts;
    if (export_describe(params->file.metadata, &facts, error)) {
        params->features = facts.features;
        params->signature = facts.signature;
    }
    return true;
}

bool init_params_match(struct init_params *params, const struct schema *schema, struct error *error)
{
    size_t entry_bytes = sizeof(const struct stored_tensor *);
    params->tensors = allocate(schema->tensor_count, entry_bytes, error);
    params->ids = allocate(schema->table_count, entry_bytes, error);
    params->rows = allocate(schema->table_count, entry_bytes, error);
    TRY(params->tensors && params->ids && params->rows);
    if (!match_model(params, schema, error)) {
        return FAIL_WITHIN(error, "%s", params->file.path);
    }
    return true;
}

void init_params_close(struct init_params *params)
{
    if (params->saved) {
        saved_model_close(params->saved);
    }
    free(params->saved);
    free(params->tensors);
    free(params->ids);
    free(params->rows);
    safetensors_close(&params->file);
}
