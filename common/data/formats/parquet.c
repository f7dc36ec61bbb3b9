/* Arrow decodes columns, and the loader shuffles and deals rows. So each batch is turned into one
 * record a row here, with its types kept; from there on Parquet takes the way of any table. */
#include "common/data/formats/parquet.h"

#include "common/data/formats/arrow_rows.h"
#include "common/data/formats/column_names.h"
#include "common/data/formats/packed_row.h"
#include "common/data/io/parquet_file.h"

struct parquet_reader {
    const struct dialect *dialect;
    struct parquet_file *file;
    bool *wanted; /* by the file's columns */
    uint64_t first_row;
    uint64_t rows; /* that it is to give */
    uint64_t given;

    struct parquet_batch batch; /* its `first` is the next to give */
    struct arrow_rows records;
};

static struct parquet_file *open_file(const struct data_files *files, size_t file,
                                      struct error *error)
{
    return parquet_file_open(files->paths.items[file], files->sizes.items[file], error);
}

static bool has_fractions(const struct arrow_type *type)
{
    return type->kind == ARROW_REAL || (type->kind == ARROW_DECIMAL && type->scale > 0);
}

bool parquet_discover(const struct data_files *files, size_t file, bool dense_floats,
                      struct feature_schema *features, bool *has_rows, struct error *error)
{
    struct parquet_file *parquet = open_file(files, file, error);
    TRY(parquet);
    const struct ArrowSchema *schema = parquet_file_schema(parquet);
    struct strings names = {0};
    *has_rows = parquet_file_rows(parquet) > 0;
    bool ok = !*has_rows || (arrow_list_names(schema, &features->names, &names, error) &&
                             column_names_add(&names, features, error));
    for (size_t i = 0; ok && i < names.count; i++) {
        struct column *column = feature_schema_find(features, span_of(names.items[i]));
        struct arrow_column arrow;
        if (column && arrow_column_init(&arrow, schema->children[i], error)) {
            column->multi = arrow.is_list;
            column->role = dense_floats && has_fractions(&arrow.value) ? ROLE_NUMBER : column->role;
        }
    }
    strings_close(&names);
    parquet_file_close(parquet);
    return ok;
}

static bool learn_dialect(const struct parquet_reader *reader,
                          const struct parquet_request *request, struct dialect *dialect,
                          struct error *error)
{
    const struct feature_schema *features = request->features;
    *dialect = dialect_of(request->files->paths.items[request->file], features, request->purpose);
    dialect->format = &FORMAT_PARQUET;
    if (!features->format->is_table) {
        return FAIL(error, STATUS_INVALID,
                    "it is a Parquet file, and the model reads the %s format",
                    features->format->name);
    }
    bool has_rows = parquet_file_rows(reader->file) > 0;
    return arrow_learn_dialect(has_rows ? parquet_file_schema(reader->file) : NULL, dialect, error);
}

static bool choose_columns(struct parquet_reader *reader, bool prepares, struct error *error)
{
    const struct dialect *dialect = reader->dialect;
    const struct ArrowSchema *schema = parquet_file_schema(reader->file);
    if (dialect->cells.count > (size_t)schema->n_children) {
        return FAIL(error, STATUS_REFUSED, "it has other contents than when the job started");
    }
    reader->wanted = allocate((size_t)schema->n_children + 1, sizeof(bool), error);
    TRY(reader->wanted);
    TRY(arrow_rows_init(&reader->records, schema, dialect, prepares, error));
    for (size_t c = 0; c < reader->records.columns.count; c++) {
        reader->wanted[reader->records.columns.items[c].position] = true;
    }
    return true;
}

static uint64_t rows_for_bytes(uint64_t rows, uint64_t bytes, uint64_t size)
{
    __extension__ typedef unsigned __int128 product;
    return (uint64_t)((product)rows * MIN(bytes, size) / size);
}

/* Neighbouring ranges move the end that they share alike. */
static void choose_rows(struct parquet_reader *reader, const struct text_range *range,
                        uint64_t size)
{
    uint64_t all = parquet_file_rows(reader->file);
    uint64_t first = 0;
    uint64_t end = all;
    if (range) {
        uint64_t slack = rows_for_bytes(all, range->slack, size);
        first = parquet_file_snap(reader->file, rows_for_bytes(all, range->begin, size), slack);
        end = parquet_file_snap(reader->file, rows_for_bytes(all, range->end, size), slack);
    }
    reader->first_row = first;
    reader->rows = end - first;
    parquet_file_select(reader->file, first, end, reader->wanted);
}

struct parquet_reader *parquet_reader_create(const struct parquet_request *request,
                                             struct dialect *dialect, struct error *error)
{
    const struct data_files *files = request->files;
    struct parquet_reader *reader = files_check(files, request->file, BEFORE_READING, error)
                                        ? allocate(1, sizeof *reader, error)
                                        : NULL;
    if (!reader) {
        return NULL;
    }
    reader->dialect = dialect;
    reader->file = open_file(files, request->file, error);
    bool ok = reader->file && (dialect->path || learn_dialect(reader, request, dialect, error)) &&
              choose_columns(reader, request->prepares, error);
    if (!ok) {
        error_prefix(error, "%s", files->paths.items[request->file]);
    }
    /* It may have been replaced in between. */
    if (!ok || !files_check(files, request->file, BEFORE_READING, error)) {
        parquet_reader_destroy(reader);
        return NULL;
    }
    choose_rows(reader, request->range, files->sizes.items[request->file]);
    return reader;
}

void parquet_reader_skip_to(struct parquet_reader *reader, uint64_t rows)
{
    uint64_t first = reader->first_row;
    if (rows > first) {
        reader->given = rows - first;
        parquet_file_select(reader->file, rows, first + reader->rows, reader->wanted);
    }
}

void parquet_reader_destroy(struct parquet_reader *reader)
{
    if (reader) {
        parquet_file_close(reader->file);
        arrow_rows_close(&reader->records);
        free(reader->wanted);
        free(reader);
    }
}

bool parquet_reader_next(struct parquet_reader *reader, struct span *record, uint64_t *row,
                         struct error *error)
{
    struct parquet_batch *batch = &reader->batch;
    *record = (struct span){0};
    if (batch->first == batch->end && !parquet_file_next(reader->file, batch, error)) {
        return FAIL_WITHIN(error, "%s", reader->dialect->path);
    }
    *row = batch->earlier_rows + (uint64_t)batch->first + 1;
    if (batch->first == batch->end) {
        return true;
    }
    if (!arrow_rows_next(&reader->records, batch->columns, batch->first, batch->end, record,
                         error)) {
        return FAIL_WITHIN(error, "%s", dialect_line_name(reader->dialect, *row).text);
    }
    batch->first++;
    reader->given++;
    return true;
}

double parquet_reader_progress(const struct parquet_reader *reader)
{
    return (double)reader->given / (double)MAX(reader->rows, 1);
}

const struct format FORMAT_PARQUET = {.name = "parquet",
                                      .is_table = true,
                                      .has_types = true,
                                      .names_label = true,
                                      .transform = TRANSFORM_LOG,
                                      .parse = packed_row_parse};
