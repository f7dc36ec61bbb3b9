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

/* Fills a run of the pull's rows, from the places that their ids have in the table. */
static void copy_run(const struct mapped_model *mapped, const struct row_pull *pull, size_t first,
                     size_t count, const size_t *places)
{
    static const float ABSENT_ROW[ROW_WIDTH_MAX];
    const struct mapped_table *table = &mapped->tables[pull->table];
    const struct table_spec *spec = &mapped->saved->schema.tables[pull->table];
    const float *rows[ID_SEARCHES_MAX];
    size_t absent[ID_SEARCHES_MAX];
    size_t absent_count = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_absent = places[i] == ID_ABSENT;
        rows[i] = is_absent ? ABSENT_ROW : table->rows + places[i] * spec->width;
        __builtin_prefetch(rows[i]);
        absent[absent_count] = first + i;
        absent_count += is_absent;
    }
    simd->copy_rows(pull->rows + first * spec->width, rows, count, spec->width);
    for (size_t i = 0; i < absent_count; i++) {
        float *row = pull->rows + absent[i] * spec->width;
        table_fill_initial(spec, table->seed, pull->keys[absent[i]], row);
        for (size_t j = 0; table->decay != 1 && j < spec->width; j++) {
            row[j] = (float)(row[j] * table->decay);
        }
    }
}

/* The pulls have the same keys, and their tables the same ids, so one search serves them all. */
static void pull_together(const struct mapped_model *mapped, const struct row_pull *pulls,
                          size_t pull_count)
{
    for (size_t first = 0; first < pulls->count; first += ID_SEARCHES_MAX) {
        size_t count = MIN(pulls->count - first, ID_SEARCHES_MAX);
        int64_t wanted[ID_SEARCHES_MAX];
        size_t places[ID_SEARCHES_MAX];
        for (size_t i = 0; i < count; i++) {
            wanted[i] = (int64_t)id_of_key(pulls->keys[first + i]);
        }
        id_index_find(mapped->tables[pulls->table].index, wanted, count, places);
        for (size_t p = 0; p < pull_count; p++) {
            copy_run(mapped, &pulls[p], first, count, places);
        }
    }
}

static bool search_alike(const struct mapped_model *mapped, const struct row_pull *a,
                         const struct row_pull *b)
{
    return a->keys == b->keys && a->count == b->count &&
           mapped->tables[a->table].index == mapped->tables[b->table].index;
}

void mapped_model_pull(const struct mapped_model *mapped, const struct row_pulls *pulls)
{
    for (size_t first = 0, end = 0; first < pulls->count; first = end) {
        while (end < pulls->count &&
               search_alike(mapped, &pulls->items[first], &pulls->items[end])) {
            end++;
        }
        pull_together(mapped, &pulls->items[first], end - first);
    }
}

static size_t count_known(const void *context, size_t table, const uint64_t *keys, size_t count)
{
    _Static_assert((size_t)UNKNOWN_IDS_RUN_MAX <= ID_SEARCHES_MAX, "a run is one search");
    const struct mapped_model *mapped = context;
    int64_t wanted[ID_SEARCHES_MAX] = {0};
    size_t places[ID_SEARCHES_MAX];
    for (size_t i = 0; i < count; i++) {
        wanted[i] = (int64_t)id_of_key(keys[i]);
    }
    id_index_find(mapped->tables[table].index, wanted, count, places);
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        known += places[i] != ID_ABSENT;
    }
    return known;
}

struct known_keys mapped_model_known_keys(const struct mapped_model *mapped)
{
    return (struct known_keys){count_known, mapped};
}

static bool place_table(struct mapped_model *mapped, const struct init_params *parts, size_t t,
                        struct error *error)
{
    const struct stored_tensor *ids = parts->ids[t];
    if (ids->offset % sizeof(int64_t) || parts->rows[t]->offset % sizeof(float)) {
        return FAIL(error, STATUS_INVALID, "%s, or their embeddings, are not aligned", ids->name);
    }
    const int64_t *sorted = (const void *)(mapped->bytes + ids->offset);
    size_t count = ids->shape[0];
    const struct id_index *previous = t > 0 ? mapped->tables[t - 1].index : NULL;
    bool shares = previous && previous->count == count &&
                  memcmp(previous->ids, sorted, count * sizeof *sorted) == 0;
    struct mapped_table *table = &mapped->tables[t];
    const struct schema *schema = &mapped->saved->schema;
    double log_decay;
    TRY(export_find_log_decay(parts->file.metadata, schema->tables[t].name, &log_decay, error));
    *table = (struct mapped_table){.index = shares ? previous : &table->own_index,
                                   .rows = (const void *)(mapped->bytes + parts->rows[t]->offset),
                                   .seed = table_seed(schema, t),
                                   .decay = exp(MIN(log_decay, 0))};
    if (shares) {
        return true;
    }
    for (size_t i = 1; i < count; i++) {
        if (sorted[i - 1] >= sorted[i]) {
            return FAIL(error, STATUS_INVALID, "%s is not in ascending order", ids->name);
        }
    }
    return id_index_init(&table->own_index, sorted, count, error);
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
    mapped->tables = allocate(schema->table_count, sizeof *mapped->tables, error);
    TRY(mapped->dense && mapped->tables);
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

static bool place_parts(struct mapped_model *mapped, struct init_params *parts, struct error *error)
{
    const struct saved_model *saved = mapped->saved;
    TRY(init_params_match(parts, &saved->schema, error));
    char missing[ERROR_MESSAGE_BYTES];
    init_params_list_missing(parts, &saved->schema, missing, sizeof missing);
    if (*missing) {
        return FAIL(error, STATUS_INVALID, "%s lacks %s", saved->path, missing);
    }
    if (!place_tensors(mapped, parts, error)) {
        return FAIL_WITHIN(error, "%s", saved->path);
    }
    return true;
}

bool mapped_model_open(struct mapped_model *mapped, const struct saved_model *saved,
                       struct error *error)
{
    *mapped = (struct mapped_model){.saved = saved};
    struct init_params parts = {.file = saved->file};
    bool ok = place_parts(mapped, &parts, error);
    parts.file = (struct safetensors){0}; /* it was only borrowed */
    init_params_close(&parts);
    return ok;
}

void mapped_model_close(struct mapped_model *mapped)
{
    if (mapped->bytes) {
        munmap(mapped->bytes, mapped->length);
    }
    for (size_t t = 0; mapped->tables && t < mapped->saved->schema.table_count; t++) {
        id_index_close(&mapped->tables[t].own_index);
    }
    free(mapped->tables);
    free(mapped->dense);
}
