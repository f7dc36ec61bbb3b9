/* The checkpoint is read three times: to count the rows, to lay their ids in the mapped output and
 * sort them there, and to put each row where its id has ended up. */
#include "common/checkpoint/export.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/sort.h"
#include "common/base/version.h"
#include "common/checkpoint/restore.h"

struct exporter {
    struct store *store; /* empty; it knows the layout of a row */
    uint64_t rows[TABLES_MAX];
    uint64_t placed[TABLES_MAX];
    size_t ids_at[TABLES_MAX]; /* these are offsets in `data` */
    size_t rows_at[TABLES_MAX];
    size_t dense_at;
    size_t data_bytes;
    char *data;
};

static int64_t *ids_of(const struct exporter *exporter, size_t table)
{
    return (int64_t *)(void *)(exporter->data + exporter->ids_at[table]);
}

static bool count_block(void *context, const struct block *block, struct error *error)
{
    struct exporter *exporter = context;
    TRY(checkpoint_check_block(exporter->store, block, error));
    if (block->header.kind == BLOCK_ROWS) {
        exporter->rows[block->header.table] += block->header.count;
    }
    if (block->header.kind == BLOCK_COUNTERS) {
        checkpoint_take_counters(exporter->store, block->counters);
    }
    return true;
}

static bool place_ids(void *context, const struct block *block, struct error *error)
{
    struct exporter *exporter = context;
    size_t table = block->header.table;
    (void)error;
    for (size_t i = 0; block->header.kind == BLOCK_ROWS && i < block->header.count; i++) {
        ids_of(exporter, table)[exporter->placed[table]++] = (int64_t)id_of_key(block->keys[i]);
    }
    return true;
}

static bool place_weights(void *context, const struct block *block, struct error *error)
{
    struct exporter *exporter = context;
    const struct block_header *header = &block->header;
    (void)error;
    if (header->kind == BLOCK_DENSE) {
        array_copy(exporter->data + exporter->dense_at, (size_t)header->place * DENSE_BLOCK_VALUES,
                   block->values, header->count, sizeof(float));
    }
    for (size_t i = 0; header->kind == BLOCK_ROWS && i < header->count; i++) {
        size_t width = exporter->store->schema.tables[header->table].width;
        size_t rank = sorted_rank(ids_of(exporter, header->table), exporter->rows[header->table],
                                  (int64_t)id_of_key(block->keys[i]));
        float *rows = (float *)(void *)(exporter->data + exporter->rows_at[header->table]);
        sparse_table_weights(exporter->store->tables[header->table],
                             block->values + i * header->values, rows + rank * width);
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

/* Safetensors allows only strings as metadata. */
static json_t *metadata_of(const struct exporter *exporter, const struct manifest *manifest,
                           const char *columns)
{
    json_t *signature = signature_to_json(&manifest->signature);
    char *options = json_dumps(signature, JSON_COMPACT);
    json_t *metadata =
        json_pack("{sosssssoso}", "sounder_export", json_sprintf("%d", EXPORT_FORMAT), "options",
                  options, "columns", columns, "steps",
                  json_sprintf("%llu", (unsigned long long)manifest->position.steps), "log_decay",
                  json_sprintf("%.17g", sparse_table_log_decay(exporter->store->tables[0])));
    free(options);
    json_decref(signature);
    return metadata;
}

/* The ids come first, which keeps every tensor aligned. */
static char *lay_out(struct exporter *exporter, const struct manifest *manifest,
                     const char *columns)
{
    const struct schema *schema = &exporter->store->schema;
    json_t *header = json_pack("{so}", "__metadata__", metadata_of(exporter, manifest, columns));
    for (size_t t = 0; t < schema->table_count; t++) {
        exporter->ids_at[t] =
            add_entry(exporter, header, schema->tables[t].name, ".ids", exporter->rows[t], 0);
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        exporter->rows_at[t] = add_entry(exporter, header, schema->tables[t].name, ".rows",
                                         exporter->rows[t], schema->tables[t].width);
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

static bool cannot_write(const char *path, int cause, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(cause));
}

static bool place_all(struct exporter *exporter, const struct checkpoint *checkpoint,
                      struct error *error)
{
    struct block_visitor visitor = {.take = place_ids, .context = exporter};
    TRY(checkpoint_read(checkpoint, &visitor, error));
    for (size_t t = 0; t < exporter->store->schema.table_count; t++) {
        sort_in_place(ids_of(exporter, t), exporter->rows[t]);
    }
    visitor.take = place_weights;
    return checkpoint_read(checkpoint, &visitor, error);
}

static bool fill_file(struct exporter *exporter, const struct checkpoint *checkpoint,
                      const char *header, int fd, const char *path, struct error *error)
{
    uint64_t header_bytes = roundup(strlen(header), sizeof(uint64_t));
    size_t bytes = sizeof header_bytes + header_bytes + exporter->data_bytes;
    /* With the space set aside, a full disk is an error here rather than a signal later. */
    int cause = posix_fallocate(fd, 0, (off_t)bytes);
    char *file = cause ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED) {
        return cannot_write(path, cause ? cause : errno, error);
    }
    memcpy(file, &header_bytes, sizeof header_bytes);
    memset(file + sizeof header_bytes, ' ', header_bytes);
    array_copy(file, sizeof header_bytes, header, strlen(header), 1);
    exporter->data = file + sizeof header_bytes + header_bytes;
    bool ok = place_all(exporter, checkpoint, error);
    if (ok && msync(file, bytes, MS_SYNC) != 0) {
        ok = cannot_write(path, errno, error);
    }
    munmap(file, bytes);
    return ok;
}

static bool replace_file(struct exporter *exporter, const struct checkpoint *checkpoint,
                         const char *header, const char *path, struct error *error)
{
    char temporary[PATH_MAX + 32];
    text_format(temporary, sizeof temporary, "%s.%d.tmp", path, (int)getpid());
    int fd = open(temporary, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) {
        return cannot_write(path, errno, error);
    }
    bool ok = fill_file(exporter, checkpoint, header, fd, path, error);
    if (ok && rename(temporary, path) != 0) {
        ok = cannot_write(path, errno, error);
    }
    close(fd);
    if (!ok) {
        unlink(temporary);
    }
    return ok;
}

bool export_write(const struct checkpoint *checkpoint, const struct schema *schema,
                  const char *columns, const char *path, struct error *error)
{
    struct exporter exporter = {.store = store_create(schema, (struct shard){0, 1}, NULL, error)};
    TRY(exporter.store);
    struct block_visitor counter = {.take = count_block, .context = &exporter};
    bool ok = checkpoint_read(checkpoint, &counter, error);
    char *header = ok ? lay_out(&exporter, &checkpoint->manifest, columns) : NULL;
    if (ok) {
        ok = header ? replace_file(&exporter, checkpoint, header, path, error)
                    : FAIL(error, STATUS_FAILED, "out of memory");
    }
    free(header);
    store_destroy(exporter.store);
    return ok;
}
