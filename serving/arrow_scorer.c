#include "serving/arrow_scorer.h"

#include "common/data/formats/arrow_rows.h"
#include "common/data/formats/format.h"

enum {
    /* Hashing a dictionary's entry is about this many times as fast as reading a row's cell. */
    DICTIONARY_GAIN = 4
};

struct reader {
    const struct sounder_arrow *table;
    struct dialect dialect;
    struct arrow_rows rows;
    struct ARRAY_OF(struct ArrowArray *) arrays; /* of rows.columns */
    struct example example;
    struct unknown_ids unknown;
};

static void reader_close(struct reader *reader)
{
    dialect_close(&reader->dialect);
    arrow_rows_close(&reader->rows);
    free(reader->arrays.items);
    example_close(&reader->example);
    unknown_ids_close(&reader->unknown);
}

static bool check_table(const struct sounder_arrow *table, const struct feature_schema *features,
                        struct error *error)
{
    const struct ArrowArray *batch = table->batch;
    if (!features->format->is_table) {
        return FAIL(error, STATUS_INVALID, "it is a table, and the model reads the %s format",
                    features->format->name);
    }
    if (!table->schema->release || !batch->release || strcmp(table->schema->format, "+s") != 0 ||
        batch->n_children != table->schema->n_children || batch->offset < 0 || batch->length < 0) {
        return FAIL(error, STATUS_INVALID, "it is not a record batch with its schema");
    }
    for (int64_t i = 0; i < batch->n_children; i++) {
        if (batch->children[i]->length < batch->offset + batch->length) {
            return FAIL(error, STATUS_INVALID, "a column is shorter than the record batch");
        }
    }
    return true;
}

static bool reader_open(struct reader *reader, const struct feature_schema *features,
                        struct error *error)
{
    const struct sounder_arrow *table = reader->table;
    TRY(check_table(table, features, error));
    reader->dialect = dialect_of(STANDARD_INPUT, features, FOR_PREDICTION);
    reader->dialect.format = &FORMAT_PARQUET;
    TRY(arrow_learn_dialect(table->schema, &reader->dialect, error));
    TRY(arrow_rows_init(&reader->rows, table->schema, &reader->dialect, true, error));
    for (size_t c = 0; c < reader->rows.columns.count; c++) {
        struct read_column *read = &reader->rows.columns.items[c];
        struct ArrowArray *array = table->batch->children[read->position];
        read->known.is_bypassed =
            array->dictionary && array->dictionary->length / DICTIONARY_GAIN > table->batch->length;
        TRY(ARRAY_PUSH(&reader->arrays, array, error));
    }
    return true;
}

static bool read_batch(struct reader *reader, int64_t first, int64_t end, struct batch *batch,
                       struct error *error)
{
    int64_t offset = reader->table->batch->offset;
    TRY(feature_schema_begin_batch(reader->dialect.features, batch, error));
    for (int64_t row = first; row < end; row++) {
        struct span record;
        if (!arrow_rows_next(&reader->rows, reader->arrays.items, offset + row, offset + end,
                             &record, error) ||
            !format_read_line(record, &reader->dialect, &reader->example, batch, error)) {
            return FAIL_WITHIN(error, "row %" PRIu64,
                               reader->table->earlier_rows + (uint64_t)row + 1);
        }
    }
    return true;
}

static bool score_rows(struct reader *reader, struct batch_scorer *scorer,
                       const struct weights *weights, const struct outputs *outputs, double *values,
                       struct error *error)
{
    int64_t rows = reader->table->batch->length;
    for (int64_t done = 0; done < rows; done += PREPARED_ROWS_MAX) {
        TRY(read_batch(reader, done, MIN(done + PREPARED_ROWS_MAX, rows), &scorer->batch, error));
        TRY(batch_scorer_run(scorer, weights, outputs, values + (size_t)done * outputs->count,
                             error));
        unknown_ids_add_batch(&reader->unknown, &scorer->batch);
    }
    return true;
}

bool arrow_score(struct batch_scorer *scorer, const struct weights *weights,
                 const struct outputs *outputs, const struct sounder_arrow *table, double *values,
                 struct sounder_warning *warning, struct error *error)
{
    const struct model *model = scorer->pass.model;
    struct reader reader = {.table = table};
    bool ok = reader_open(&reader, model->features, error);
    if (ok && warning) {
        ok = unknown_ids_init(&reader.unknown, model, weights_known_keys(weights), error);
        reader.unknown.stops_at_known = true;
    }
    ok = ok && score_rows(&reader, scorer, weights, outputs, values, error);
    if (ok && warning) {
        struct id_warnings found = unknown_ids_warnings(&reader.unknown);
        text_format(warning->message, sizeof warning->message, "%s%s%s", found.unknown,
                    *found.unknown && *found.missing ? "\n" : "", found.missing);
    }
    reader_close(&reader);
    return ok;
}
