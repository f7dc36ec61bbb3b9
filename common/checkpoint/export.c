/* The checkpoint is read three times: one partition of it for a sample of the ids, all of it to
 * check and count the rows, and all of it again to write them. row_sorter.h has the rest. */
#include "common/checkpoint/export.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/output_file.h"
#include "common/checkpoint/layer_merge.h"
#include "common/checkpoint/restore.h"
#include "common/checkpoint/row_sorter.h"
#include "common/checkpoint/safetensors.h"

struct exported_table {
    struct ids sample;
    struct row_sorter sorter;
    size_t ids_at; /* these are offsets in the data, which follows the header */
    size_t rows_at;
};

struct exporter {
    struct export_source source;
    struct store *store; /* empty; it knows the layout of a row */
    struct exported_table *tables;
    size_t dense_at;
    size_t data_bytes;
    uint64_t data_at;
    struct draft_file file;
};

static bool read_blocks(const struct exporter *exporter, struct block_visitor visitor,
                        struct error *error)
{
    return exporter->source.read(exporter->source.context, &visitor, error);
}

static int64_t id_in_block(const struct block *block, size_t i)
{
    return (int64_t)id_of_key(block->keys[i]);
}

/* Keys are scrambled, so any one partition has a random sample of the ids. */
static bool is_sampled(void *context, const struct block_header *header)
{
    (void)context;
    return header->kind == BLOCK_ROWS && header->place == 0;
}

static bool sample_block(void *context, const struct block *block, struct error *error)
{
    struct exporter *exporter = context;
    TRY(checkpoint_check_block(exporter->store, block, error));
    for (size_t i = 0; i < block->header.count; i++) {
        int64_t id = id_in_block(block, i);
        TRY(ARRAY_PUSH(&exporter->tables[block->header.table].sample, id, error));
    }
    return true;
}

static bool plan_sorting(struct exporter *exporter, struct error *error)
{
    const struct schema *schema = &exporter->store->schema;
    TRY(read_blocks(exporter, (struct block_visitor){is_sampled, sample_block, exporter}, error));
    uint64_t bytes = 0;
    for (size_t t = 0; t < schema->table_count; t++) {
        bytes += PARTITIONS * exporter->tables[t].sample.count *
                 (sizeof(int64_t) + schema->tables[t].width * sizeof(float));
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        exporter->tables[t].sorter.width = schema->tables[t].width;
        TRY(row_sorter_plan(&exporter->tables[t].sorter, &exporter->tables[t].sample, PARTITIONS,
                            row_sorter_bucket_bytes(bytes), error));
    }
    return true;
}

static bool count_block(void *context, const struct block *block, struct error *error)
{
    struct exporter *exporter = context;
    TRY(checkpoint_check_block(exporter->store, block, error));
    for (size_t i = 0; block->header.kind == BLOCK_ROWS && i < block->header.count; i++) {
        row_sorter_count(&exporter->tables[block->header.table].sorter, id_in_block(block, i));
    }
    if (block->header.kind == BLOCK_COUNTERS) {
        checkpoint_take_counters(exporter->store, block->counters);
    }
    return true;
}

static bool write_block(void *context, const struct block *block, struct error *error)
{
    struct exporter *exporter = context;
    const struct block_header *header = &block->header;
    if (header->kind == BLOCK_DENSE) {
        uint64_t within = (uint64_t)header->place * DENSE_BLOCK_VALUES * sizeof(float);
        return draft_write(&exporter->file, exporter->data_at + exporter->dense_at + within,
                           block->values, header->count * sizeof(float), error);
    }
    for (size_t i = 0; header->kind == BLOCK_ROWS && i < header->count; i++) {
        float weights[ROW_WIDTH_MAX];
        sparse_table_weights(exporter->store->tables[header->table],
                             block->values + i * header->values, weights);
        TRY(row_sorter_add(&exporter->tables[header->table].sorter, id_in_block(block, i), weights,
                           error));
    }
    return true;
}

/* Adds a tensor at the end of the data, and returns its offset. With no columns it is a vector. */
static size_t add_entry(struct exporter *exporter, json_t *header, const char *name,
                        const char *suffix, size_t rows, size_t columns)
{
    bool ids = strcmp(suffix, ".ids") == 0;
    size_t begin = exporter->data_bytes;
    exporter->data_bytes += rows * MAX(columns, 1) * (ids ? sizeof(int64_t) : sizeof(float));
    char key[2 * NAME_BYTES];
    text_format(key, sizeof key, "%s%s", name, suffix);
    json_t *shape = json_pack(columns ? "[II]" : "[I]", (json_int_t)rows, (json_int_t)columns);
    json_object_set_new(header, key,
                        json_pack("{sssos[II]}", "dtype", ids ? "I64" : "F32", "shape", shape,
                                  "data_offsets", (json_int_t)begin,
                                  (json_int_t)exporter->data_bytes));
    return begin;
}

/* The first table's stands for each that has no entry of its own. */
static int add_log_decays(json_t *metadata, const struct store *store)
{
    double first = store->schema.table_count > 0 ? sparse_table_log_decay(store->tables[0]) : 0;
    int failed = json_object_set_new(metadata, "log_decay", json_sprintf("%.17g", first));
    for (size_t t = 1; t < store->schema.table_count; t++) {
        double own = sparse_table_log_decay(store->tables[t]);
        if (own != first) {
            char key[2 * NAME_BYTES];
            text_format(key, sizeof key, "log_decay.%s", store->schema.tables[t].name);
            failed |= json_object_set_new(metadata, key, json_sprintf("%.17g", own));
        }
    }
    return failed;
}

/* Safetensors allows only strings as metadata. */
static json_t *metadata_of(const struct exporter *exporter, const struct manifest *manifest,
                           const char *columns)
{
    json_t *signature = signature_to_json(&manifest->signature);
    char *options = json_dumps(signature, JSON_COMPACT);
    json_t *metadata =
        json_pack("{sossssso}", "sounder_export", json_sprintf("%d", (int)manifest->format),
                  "options", options, "columns", columns, "steps",
                  json_sprintf("%llu", (unsigned long long)manifest->position.steps));
    free(options);
    json_decref(signature);
    if (add_log_decays(metadata, exporter->store) != 0) {
        json_decref(metadata);
        return NULL;
    }
    return metadata;
}

/* The ids come first, which keeps every tensor aligned. */
static char *lay_out(struct exporter *exporter, const struct manifest *manifest,
                     const char *columns)
{
    const struct schema *schema = &exporter->store->schema;
    json_t *header = json_pack("{so}", "__metadata__", metadata_of(exporter, manifest, columns));
    for (size_t t = 0; t < schema->table_count; t++) {
        exporter->tables[t].ids_at = add_entry(exporter, header, schema->tables[t].name, ".ids",
                                               exporter->tables[t].sorter.rows, 0);
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        exporter->tables[t].rows_at =
            add_entry(exporter, header, schema->tables[t].name, ".rows",
                      exporter->tables[t].sorter.rows, schema->tables[t].width);
    }
    exporter->dense_at = exporter->data_bytes;
    for (size_t i = 0; i < schema->tensor_count; i++) {
        add_entry(exporter, header, schema->tensors[i].name, "", schema->tensors[i].rows,
                  schema->tensors[i].columns);
    }
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

/* Its length comes first, and spaces bring it to a whole number of words. */
static bool write_header(const struct exporter *exporter, const char *header, struct error *error)
{
    uint64_t padded = exporter->data_at - sizeof padded;
    size_t length = strlen(header);
    TRY(draft_write(&exporter->file, 0, &padded, sizeof padded, error));
    TRY(draft_write(&exporter->file, sizeof padded, header, length, error));
    return draft_write(&exporter->file, sizeof padded + length, "        ", padded - length, error);
}

static bool write_data(struct exporter *exporter, struct error *error)
{
    size_t tables = exporter->store->schema.table_count;
    for (size_t t = 0; t < tables; t++) {
        row_sorter_place(&exporter->tables[t].sorter, &exporter->file,
                         exporter->data_at + exporter->tables[t].ids_at,
                         exporter->data_at + exporter->tables[t].rows_at);
    }
    TRY(read_blocks(exporter, (struct block_visitor){NULL, write_block, exporter}, error));
    for (size_t t = 0; t < tables; t++) {
        TRY(row_sorter_finish(&exporter->tables[t].sorter, error));
    }
    return true;
}

static bool run_export(struct exporter *exporter, const char *columns, const char *path,
                       struct error *error)
{
    TRY(plan_sorting(exporter, error));
    TRY(read_blocks(exporter, (struct block_visitor){NULL, count_block, exporter}, error));
    char *header = lay_out(exporter, exporter->source.manifest, columns);
    if (!header) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    size_t header_bytes = roundup(strlen(header), sizeof(uint64_t));
    if (header_bytes > SAFETENSORS_HEADER_BYTES_MAX) {
        free(header);
        return FAIL(error, STATUS_TOO_LARGE,
                    "the export's header would be past the limit of %d MiB",
                    SAFETENSORS_HEADER_BYTES_MAX >> 20);
    }
    exporter->data_at = sizeof(uint64_t) + header_bytes;
    bool ok = draft_open(&exporter->file, path, exporter->data_at + exporter->data_bytes, error) &&
              write_header(exporter, header, error) && write_data(exporter, error) &&
              draft_commit(&exporter->file, error);
    draft_close(&exporter->file);
    free(header);
    return ok;
}

bool export_write_from(struct export_source source, const struct schema *schema,
                       const char *columns, const char *path, struct error *error)
{
    struct exporter exporter = {source,
                                .store = store_create(schema, (struct shard){0, 1}, NULL, error)};
    TRY(exporter.store);
    exporter.tables = allocate(schema->table_count, sizeof *exporter.tables, error);
    bool ok = exporter.tables && run_export(&exporter, columns, path, error);
    for (size_t t = 0; exporter.tables && t < schema->table_count; t++) {
        free(exporter.tables[t].sample.items);
        row_sorter_close(&exporter.tables[t].sorter);
    }
    free(exporter.tables);
    store_destroy(exporter.store);
    return ok;
}

static bool read_checkpoint(const void *checkpoint, const struct block_visitor *visitor,
                            struct error *error)
{
    return checkpoint_read(checkpoint, visitor, error);
}

bool export_write(const struct checkpoint *checkpoint, const struct schema *schema,
                  const char *columns, const char *path, struct error *error)
{
    struct export_source source = {&checkpoint->manifest, read_checkpoint, checkpoint};
    return export_write_from(source, schema, columns, path, error);
}

bool export_check_path(const char *option, const char *path, struct error *error)
{
    struct stat status;
    if (!path || strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        return FAIL(error, STATUS_INVALID, "%s must name an ordinary file to write", option);
    }
    char folder[PATH_MAX];
    char manifest[PATH_MAX];
    text_format(folder, sizeof folder, "%s", path);
    text_format(manifest, sizeof manifest, "%s/" MANIFEST_FILE, dirname(folder));
    struct checkpoint checkpoint;
    if (stat(manifest, &status) == 0 && checkpoint_open(&checkpoint, dirname(manifest), error)) {
        return FAIL(error, STATUS_INVALID, "%s %s is inside a checkpoint", option, path);
    }
    return output_check(path, error);
}
