#include "common/data/formats/arrow_rows.h"

#include "common/data/formats/column_names.h"
#include "common/data/formats/packed_row.h"
#include "common/data/io/parquet_file.h"

bool arrow_list_names(const struct ArrowSchema *schema, const struct strings *given,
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

bool arrow_learn_dialect(const struct ArrowSchema *schema, struct dialect *dialect,
                         struct error *error)
{
    dialect->decimal = dialect->features->usual_decimal;
    struct strings names = {0};
    bool ok = !schema || (arrow_list_names(schema, &dialect->features->names, &names, error) &&
                          column_names_map(&names, false, dialect, error));
    strings_close(&names);
    return ok;
}

bool arrow_rows_init(struct arrow_rows *rows, const struct ArrowSchema *schema,
                     const struct dialect *dialect, bool prepares, struct error *error)
{
    *rows = (struct arrow_rows){dialect, .prepares = prepares && prepared_rows_suit(dialect)};
    for (size_t i = 0; i < dialect->cells.count; i++) {
        struct read_column read = {dialect->cells.items[i], .position = i};
        if (!read.column) {
            continue;
        }
        if (!arrow_column_init(&read.arrow, schema->children[i], error)) {
            text_append(error->message, sizeof error->message, "%s",
                        read.column->role == ROLE_CATEGORY ? "; leave it out with --ignore" : "");
            return FAIL_WITHIN(error, "column %s", read.column->name);
        }
        rows->prepares &= !read.arrow.is_list;
        TRY(ARRAY_PUSH(&rows->columns, read, error));
    }
    return true;
}

void arrow_rows_close(struct arrow_rows *rows)
{
    prepared_rows_close(&rows->prepared);
    for (size_t c = 0; c < rows->columns.count; c++) {
        free(rows->columns.items[c].known.keys.items);
    }
    free(rows->columns.items);
    free(rows->packed.items);
}

static bool prepare_rows(struct arrow_rows *rows, struct ArrowArray *const *arrays, int64_t at,
                         int64_t end, struct error *error)
{
    size_t count = MIN((size_t)(end - at), PREPARED_ROWS_MAX);
    TRY(prepared_rows_begin(&rows->prepared, rows->dialect, count, error));
    for (size_t c = 0; c < rows->columns.count; c++) {
        struct read_column *read = &rows->columns.items[c];
        prepared_rows_add(&rows->prepared, rows->dialect, read->column, &read->arrow.value,
                          arrays[c], at, &read->known);
    }
    rows->next_prepared = 0;
    return true;
}

static bool pack_row(struct arrow_rows *rows, struct ArrowArray *const *arrays, int64_t at,
                     struct span *record, struct error *error)
{
    struct chars *packed = &rows->packed;
    packed->count = 0;
    for (size_t c = 0; c < rows->columns.count; c++) {
        const struct read_column *read = &rows->columns.items[c];
        if (!packed_row_add_column(packed, rows->dialect->features, read->column, error) ||
            !arrow_column_pack(&read->arrow, arrays[c], at, packed, error)) {
            return FAIL_WITHIN(error, "column %s", read->column->name);
        }
    }
    *record = (struct span){packed->count > 0 ? packed->items : "", packed->count};
    return true;
}

bool arrow_rows_next(struct arrow_rows *rows, struct ArrowArray *const *arrays, int64_t at,
                     int64_t end, struct span *record, struct error *error)
{
    *record = (struct span){0};
    if (rows->prepares) {
        TRY(rows->next_prepared < rows->prepared.count ||
            prepare_rows(rows, arrays, at, end, error));
        *record = prepared_rows_at(&rows->prepared, rows->next_prepared++);
    }
    return row_is_prepared(*record) || pack_row(rows, arrays, at, record, error);
}
