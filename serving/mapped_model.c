/* Opening checks all that a pull relies on: every tensor is there with its shape, the ids ascend
 * and the dense weights are finite. So a pull cannot fail, and it writes nothing shared. */
#include "serving/mapped_model.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "common/saved/init_params.h"
#include "common/store/initial_rows.h"
#include "common/store/shard.h"

enum {
    RUN_KEYS = 32
};

/* Finds the last id that is not above each wanted one. The searches keep in step, so that their
 * cache misses overlap. */
static void search(const struct mapped_table *table, const int64_t *wanted, size_t count,
                   size_t *places)
{
    memset(places, 0, count * sizeof *places);
    for (size_t left = table->count; left > 1; left -= left / 2) {
        for (size_t i = 0; i < count; i++) {
            places[i] += left / 2 * (table->ids[places[i] + left / 2] <= wanted[i]);
        }
    }
}

static void pull_run(const struct mapped_model *mapped, struct row_pull pull)
{
    const struct mapped_table *table = &mapped->tables[pull.table];
    const struct table_spec *spec = &mapped->saved->schema.tables[pull.table];
    double factor = exp(MIN(mapped->saved->facts.log_decay, 0));
    int64_t wanted[RUN_KEYS];
    size_t places[RUN_KEYS];
    for (size_t i = 0; i < pull.count; i++) {
        wanted[i] = (int64_t)id_of_key(pull.keys[i]);
    }
    search(table, wanted, pull.count, places);
    for (size_t i = 0; i < pull.count; i++, pull.rows += spec->width) {
        if (table->count > 0 && table->ids[places[i]] == wanted[i]) {
            memcpy(pull.rows, table->rows + places[i] * spec->width, spec->width * sizeof(float));
            continue;
        }
        table_fill_initial(spec, table->seed, pull.keys[i], pull.rows);
        for (size_t j = 0; j < spec->width; j++) {
            pull.rows[j] = (float)(pull.rows[j] * factor);
        }
    }
}

void mapped_model_pull(const struct mapped_model *mapped, const struct row_pulls *pulls)
{
    const struct schema *schema = &mapped->saved->schema;
    for (size_t i = 0; i < pulls->count; i++) {
        struct row_pull all = pulls->items[i];
        for (size_t done = 0; done < all.count; done += RUN_KEYS) {
            pull_run(mapped,
                     (struct row_pull){all.table, all.keys + done, MIN(all.count - done, RUN_KEYS),
                                       all.rows + done * schema->tables[all.table].width});
        }
    }
}

static bool place_table(struct mapped_model *mapped, const struct init_params *parts, size_t t,
                        struct error *error)
{
    const struct stored_tensor *ids = parts->ids[t];
    if (ids->offset % sizeof(int64_t) || parts->rows[t]->offset % sizeof(float)) {
        return FAIL(error, STATUS_INVALID, "%s, or their embeddings, are not aligned", ids->name);
    }
    const struct mapped_table table = {(const void *)(mapped->bytes + ids->offset),
                                       (const void *)(mapped->bytes + parts->rows[t]->offset),
                                       ids->shape[0], table_seed(&mapped->saved->schema, t)};
    for (size_t i = 1; i < table.count; i++) {
        if (table.ids[i - 1] >= table.ids[i]) {
            return FAIL(error, STATUS_INVALID, "%s is not in ascending order", ids->name);
        }
    }
    mapped->tables[t] = table;
    return true;
}

static bool place_tensors(struct mapped_model *mapped, const struct init_params *parts,
                          struct error *error)
{
    const struct schema *schema = &mapped->saved->schema;
    const struct safetensors *file = &parts->file;
    void *bytes = mmap(NULL, file->bytes, PROT_READ, MAP_SHARED, file->fd, 0);
    if (bytes == MAP_FAILED) {
        return FAIL(error, STATUS_FAILED, "%s", strerror(errno));
    }
    mapped->bytes = bytes;
    mapped->length = file->bytes;
    mapped->dense = allocate(schema_dense_count(schema), sizeof(float), error);
    TRY(mapped->dense);
    for (size_t i = 0, offset = 0; i < schema->tensor_count; i++) {
        const struct stored_tensor *tensor = parts->tensors[i];
        size_t count = tensor_size(&schema->tensors[i]);
        array_copy(mapped->dense, offset, mapped->bytes + tensor->offset, count, sizeof(float));
        if (!simd->all_finite(mapped->dense + offset, count)) {
            return FAIL(error, STATUS_INVALID, "%s holds a value that is not finite", tensor->name);
        }
        offset += count;
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        TRY(place_table(mapped, parts, t, error));
    }
    return true;
}

bool mapped_model_open(struct mapped_model *mapped, const struct saved_model *saved,
                       struct error *error)
{
    *mapped = (struct mapped_model){.saved = saved};
    struct init_params parts = {.file = saved->file}; /* borrowed */
    TRY(init_params_match(&parts, &saved->schema, error));
    char missing[ERROR_MESSAGE_BYTES];
    init_params_list_missing(&parts, &saved->schema, missing, sizeof missing);
    if (*missing) {
        return FAIL(error, STATUS_INVALID, "%s lacks %s", saved->path, missing);
    }
    if (!place_tensors(mapped, &parts, error)) {
        return FAIL_WITHIN(error, "%s", saved->path);
    }
    return true;
}

void mapped_model_close(struct mapped_model *mapped)
{
    if (mapped->bytes) {
        munmap(mapped->bytes, mapped->length);
    }
    free(mapped->dense);
}
