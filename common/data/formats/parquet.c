/* Arrow decodes columns, and the loader shuffles and deals rows. So each batch is turned into one
 * record a row here, with its types kept; from there on Parquet takes the way of any table. */
#include "common/data/formats/parquet.h"

#include "common/data/formats/column_names.h"
#include "common/data/formats/packed_row.h"
#include "common/data/formats/prepared_row.h"
#include "common/data/io/parquet_file.h"

struct read_column {
    const struct column *column;
    struct arrow_column arrow;
    struct dictionary_keys known;
};

struct parquet_reader {
    const struct dialect *dialect;
    struct parquet_file *file;
    bool *wanted; /* by the file's columns */
    struct ARRAY_OF(struct read_column) columns;
    uint64_t first_row;
    uint64_t rows; /* that it is to give */
    uint64_t given;

    struct parquet_batch batch; /* its `first` is the next to give */
    struct chars packed;
    bool prepares;
    struct prepared_rows prepared;
    size_t next_prepared;
};

static struct parquet_file *open_file(const struct data_files *files, size_t file,
                                      struct error *error)
{
    return parquet_file_open(files->paths.items[file], files->sizes.items[file], error);
}

/* As for a table with no header, --columns names them in order, unless the file has those names. */
static bool list_names(const struct ArrowSchema *schema, const struct strings *given,
                       struct strings *names, struct error *error)
{
    size_t known = 0;
    for (int64_t i = 0; i < schema->n_children; i++) {
        const char *written = schema->children[i]->name;
        struct span name = span_trim(span_of(written ? written : ""));
        name.length = parquet_is_pandas_index(name.bytes) ? 0 : name.length;
        TRY(strings_add(names, name.bytes, name.length, error));
        for (size_t g = 0; g < given->count; g++) {
            known += span_is(name, given->items[g]);
        }
    }
    if (names->count > COLUMNS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d columns", COLUMNS_MAX);
    }
    if (known > 0 || given->count != names->count) {
        return true;
    }
    strings_close(names);
    return strings_extend(names, given->items, given->count, error);
}

bool parquet_discover(const struct data_files *files, size_t file, struct feature_schema *features,
                      bool *has_rows, struct error *error)
{
    struct parquet_file *parquet = open_file(files, file, error);
    TRY(parquet);
    const struct ArrowSchema *schema = parquet_file_schema(parquet);
    struct strings names = {0};
    *has_rows = parquet_file_rows(parquet) > 0;
    bool ok = !*has_rows || (list_names(schema, &features->names, &names, error) &&
                             column_names_add(&names, features, error));
    for (size_t i = 0; ok && i < names.count; i++) {
        struct column *column = feature_schema_find(features, span_of(names.items[i]));
        struct arrow_column arrow;
        if (column && arrow_column_init(&arrow, schema->children[i], error)) {
            column->multi = arrow.is_list;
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
    dialect->decimal = features->usual_decimal;
    if (!features->format->is_table) {
        return FAIL(error, STATUS_INVALID,
                    "it is a Parquet file, and the model reads the %s format",
                    features->format->name);
    }
    struct strings names = {0};
    bool ok = parquet_file_rows(reader->file) == 0 ||
              (list_names(parquet_file_schema(reader->file), &features->names, &names, error) &&
               column_names_map(&names, false, dialect, error));
    strings_close(&names);
    return ok;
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
    reader->prepares = prepares && prepared_rows_suit(dialect);
    for (size_t i = 0; i < dialect->cells.count; i++) {
        struct read_column read = {.column = dialect->cells.items[i]};
        if (!read.column) {
            continue;
        }
        if (!arrow_column_init(&read.arrow, schema->children[i], error)) {
            text_append(error->message, sizeof error->message, "%s",
                        read.column->role == ROLE_CATEGORY ? "; leave it out with --ignore" : "");
            return FAIL_WITHIN(error, "column %s", read.column->name);
        }
        reader->wanted[i] = true;
        reader->prepares &= !read.arrow.is_list;
        TRY(ARRAY_PUSH(&reader->columns, read, error));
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
        prepared_rows_close(&reader->prepared);
        for (size_t c = 0; c < reader->columns.count; c++) {
            free(reader->columns.items[c].known.keys.items);
        }
        free(reader->wanted);
        free(reader->columns.items);
        free(reader->packed.items);
        free(reader);
    }
}

static bool prepare_rows(struct parquet_reader *reader, struct error *error)
{
    const struct parquet_batch *batch = &reader->batch;
    size_t count = MIN((size_t)(batch->end - batch->first), PREPARED_ROWS_MAX);
    TRY(prepared_rows_begin(&reader->prepared, reader->dialect, count, error));
    for (size_t c = 0; c < reader->columns.count; c++) {
        struct read_column *read = &reader->columns.items[c];
        prepared_rows_add(&reader->prepared, reader->dialect, read->column, &read->arrow.value,
                          batch->columns[c], batch->first, &read->known);
    }
    reader->next_prepared = 0;
    return true;
}

static bool pack_row(struct parquet_reader *reader, struct span *record, struct error *error)
{
    struct chars *packed = &reader->packed;
    packed->count = 0;
    for (size_t c = 0; c < reader->columns.count; c++) {
        const struct read_column *read = &reader->columns.items[c];
        if (!packed_row_add_column(packed, reader->dialect->features, read->column, error) ||
            !arrow_column_pack(&read->arrow, reader->batch.columns[c], reader->batch.first, packed,
                               error)) {
            return FAIL_WITHIN(error, "column %s", read->column->name);
        }
    }
    *record = (struct span){packed->count > 0 ? packed->items : "", packed->count};
    return true;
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
    if (reader->prepares) {
        TRY(reader->next_prepared < reader->prepared.count || prepare_rows(reader, error));
        *record = prepared_rows_at(&reader->prepared, reader->next_prepared++);
    }
    if (!row_is_prepared(*record) && !pack_row(reader, record, error)) {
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
