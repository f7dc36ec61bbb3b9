#include "trainer/session/parquet_vectors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/data/formats/arrow_column.h"
#include "common/data/io/container.h"
#include "common/data/io/parquet_file.h"

struct vector_column {
    size_t in_file;
    size_t in_batch;
    struct arrow_column arrow;
};

struct parquet_vectors {
    struct parquet_file *file;
    bool *wanted;                                  /* by the file's columns */
    struct ARRAY_OF(struct vector_column) columns; /* the ids' first */
    struct parquet_batch batch;
    struct chars packed;
};

/* A named pipe is not opened, since its bytes could not be read again. */
bool parquet_vectors_suit(const char *path)
{
    struct stat status;
    TRY(stat(path, &status) == 0 && S_ISREG(status.st_mode));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    TRY(fd >= 0);
    char start[8];
    ssize_t length = read(fd, start, sizeof start);
    close(fd);
    return length > 0 && container_is_parquet((struct span){start, (size_t)length});
}

static const char *name_of(const struct ArrowSchema *column)
{
    return column->name ? column->name : "";
}

static bool choose(struct parquet_vectors *vectors, size_t i, struct error *error)
{
    const struct ArrowSchema *schema = parquet_file_schema(vectors->file)->children[i];
    struct vector_column column = {.in_file = i};
    if (!arrow_column_init(&column.arrow, schema, error)) {
        return FAIL_WITHIN(error, "column %s", name_of(schema));
    }
    vectors->wanted[i] = true;
    return ARRAY_PUSH(&vectors->columns, column, error);
}

static bool may_hold_ids(const struct ArrowSchema *schema)
{
    struct arrow_column arrow;
    return arrow_column_init(&arrow, schema, &(struct error){0}) && !arrow.is_list &&
           arrow.value.kind != ARROW_REAL;
}

/* pandas writes a frame's index last, so the ids need not come first. */
static bool choose_id(struct parquet_vectors *vectors, const char *name, struct error *error)
{
    const struct ArrowSchema *schema = parquet_file_schema(vectors->file);
    size_t count = (size_t)schema->n_children;
    size_t best = count;
    for (size_t i = 0; i < count; i++) {
        if (vectors->wanted[i]) {
            continue;
        }
        if (span_is(span_of(name_of(schema->children[i])), name)) {
            return choose(vectors, i, error);
        }
        best = best == count && may_hold_ids(schema->children[i]) ? i : best;
    }
    if (best == count) {
        return FAIL(error, STATUS_INVALID, "it has no column of ids; call one %s", name);
    }
    return choose(vectors, best, error);
}

static bool choose_columns(struct parquet_vectors *vectors, const struct strings *id_names,
                           struct error *error)
{
    const struct ArrowSchema *schema = parquet_file_schema(vectors->file);
    vectors->wanted = allocate((size_t)schema->n_children + 1, sizeof(bool), error);
    TRY(vectors->wanted);
    for (size_t c = 0; c < id_names->count; c++) {
        TRY(choose_id(vectors, id_names->items[c], error));
    }
    for (size_t i = 0; i < (size_t)schema->n_children; i++) {
        TRY(vectors->wanted[i] || parquet_is_pandas_index(name_of(schema->children[i])) ||
            choose(vectors, i, error));
    }
    for (size_t c = 0; c < vectors->columns.count; c++) {
        struct vector_column *column = &vectors->columns.items[c];
        for (size_t i = 0; i < column->in_file; i++) {
            column->in_batch += vectors->wanted[i];
        }
    }
    parquet_file_select(vectors->file, 0, parquet_file_rows(vectors->file), vectors->wanted);
    return true;
}

struct parquet_vectors *parquet_vectors_open(const char *path, const struct strings *id_names,
                                             struct error *error)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        error_set(error, STATUS_INVALID, "cannot open it: %s", strerror(errno));
        return NULL;
    }
    struct parquet_vectors *vectors = allocate(1, sizeof *vectors, error);
    if (!vectors) {
        return NULL;
    }
    vectors->file = parquet_file_open(path, (uint64_t)status.st_size, error);
    if (!vectors->file || !choose_columns(vectors, id_names, error)) {
        parquet_vectors_close(vectors);
        return NULL;
    }
    return vectors;
}

void parquet_vectors_close(struct parquet_vectors *vectors)
{
    if (vectors) {
        parquet_file_close(vectors->file);
        free(vectors->wanted);
        free(vectors->columns.items);
        free(vectors->packed.items);
        free(vectors);
    }
}

bool parquet_vectors_next(struct parquet_vectors *vectors, struct cells *cells, struct error *error)
{
    struct parquet_batch *batch = &vectors->batch;
    struct chars *packed = &vectors->packed;
    cells->count = packed->count = 0;
    TRY(batch->first < batch->end || parquet_file_next(vectors->file, batch, error));
    if (batch->first == batch->end) {
        return true;
    }
    for (size_t c = 0; c < vectors->columns.count; c++) {
        const struct vector_column *column = &vectors->columns.items[c];
        TRY(arrow_column_pack(&column->arrow, batch->columns[column->in_batch], batch->first,
                              packed, error));
    }
    batch->first++;
    for (struct span rest = {packed->items, packed->count}; rest.length > 0;) {
        TRY(ARRAY_PUSH(cells, packed_cell_next(&rest, NULL), error));
    }
    return true;
}
