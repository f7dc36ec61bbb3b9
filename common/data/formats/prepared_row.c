#include "common/data/formats/prepared_row.h"

#include <stddef.h>

#include "common/data/features/values.h"
#include "common/data/formats/plain_cell.h"

enum {
    ROW_BYTES_MAX = 32 << 10,
    USUAL_ID_BYTES = 8,
};

static size_t keys_offset(const struct feature_schema *features)
{
    return sizeof(struct prepared_head) + features->numbers * sizeof(float);
}

static size_t row_bytes(const struct feature_schema *features)
{
    return keys_offset(features) + features->slots[0] * sizeof(uint64_t);
}

bool prepared_rows_suit(const struct dialect *dialect)
{
    const struct feature_schema *features = dialect->features;
    TRY(!dialect->notes_cells && !features->ragged && features->kept.count == 0);
    TRY(!features->label.counts_clicks && row_bytes(features) <= ROW_BYTES_MAX);
    TRY(!features->group || dialect->purpose != FOR_TESTING);
    for (size_t i = 0; i < features->columns.count; i++) {
        TRY(!features->columns.items[i].multi || features->columns.items[i].role == ROLE_IGNORED);
    }
    return true;
}

/* Where a column's value is in a row. */
static size_t offset_of(const struct feature_schema *features, const struct column *column)
{
    if (column_has_slot(column)) {
        return keys_offset(features) + column->slot * sizeof(uint64_t);
    }
    if (column->role == ROLE_NUMBER) {
        return sizeof(struct prepared_head) + column->number * sizeof(float);
    }
    return column->role == ROLE_LABEL ? offsetof(struct prepared_head, label)
                                      : offsetof(struct prepared_head, weight);
}

static void put_number(char *to, const struct column *column, double number)
{
    if (column_has_slot(column)) {
        memcpy(to, &(uint64_t){bucket_key(column->seed, &column->statistics, number)},
               sizeof(uint64_t));
    } else {
        float value = transform_number(number, column->transform, column->statistics.items, 0);
        memcpy(to, &value, sizeof value);
    }
}

/* Any cell, by the rules of every other format. */
static bool put_cell(char *to, struct example *scratch, const struct feature_schema *features,
                     const struct column *column, struct cell cell)
{
    struct error unused;
    cell.missing = feature_schema_missing(features);
    scratch->features.count = 0;
    TRY(example_add_cell(scratch, features, column, 0, cell, &unused));
    if (column->role == ROLE_CATEGORY) {
        memcpy(to, &scratch->features.items[0].key, sizeof(uint64_t));
    } else if (column->role == ROLE_NUMBER) {
        put_number(to, column, scratch->numbers.items[column->raw]);
    } else {
        memcpy(to, column->role == ROLE_LABEL ? &scratch->label : &scratch->weight, sizeof(float));
    }
    return true;
}

bool prepared_rows_begin(struct prepared_rows *rows, const struct dialect *dialect, size_t count,
                         struct error *error)
{
    const struct feature_schema *features = dialect->features;
    log_table_init();
    rows->count = count;
    rows->row_bytes = row_bytes(features);
    TRY(ARRAY_RESIZE(&rows->bytes, count * rows->row_bytes, error));
    TRY(example_clear(&rows->scratch, features, error));
    char *first = memset(rows->bytes.items, 0, rows->row_bytes);
    struct prepared_head head = {PREPARED_MARK, .weight = 1};
    memcpy(first, &head, sizeof head);
    for (size_t i = 0; i < dialect->folder_cells.count; i++) {
        const struct folder_cell *folder = &dialect->folder_cells.items[i];
        if (dialect_reads_role(dialect, folder->column) &&
            !put_cell(first + offset_of(features, folder->column), &rows->scratch, features,
                      folder->column, cell_of_text(span_of(folder->value)))) {
            memset(first, 0, sizeof head.mark);
        }
    }
    for (size_t done = 1; done < count; done *= 2) {
        memcpy(first + done * rows->row_bytes, first, MIN(done, count - done) * rows->row_bytes);
    }
    return true;
}

/* The rows of one column. */
struct strip {
    char *to;
    size_t stride;
    int64_t first;
    int64_t end;
    const struct column *column;
    const struct ArrowArray *array;
};

/* Takes the strip if none of its text needs trimming or respelling. Flattened, the hash is
 * specialised for the usual length. */
__attribute__((flatten)) static bool put_plain_categories(struct strip strip, int width)
{
    const char *text = strip.array->buffers[2];
    int64_t begin = arrow_integer(strip.array, width, strip.first);
    int64_t end = arrow_integer(strip.array, width, strip.end);
    TRY(end > begin);
    struct plain_text plain =
        plain_run((struct span){text + begin, (size_t)(end - begin)}, 0, '\0');
    TRY(plain.text.length == (size_t)(end - begin) && !plain.has_point);
    uint64_t seed = strip.column->seed;
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        int64_t next = arrow_integer(strip.array, width, i + 1);
        struct span value = {text + begin, (size_t)(next - begin)};
        uint64_t key = strip.column->missing_key;
        if (value.length == USUAL_ID_BYTES) {
            key = category_key(seed, (struct span){value.bytes, USUAL_ID_BYTES});
        } else if (value.length > 0 && plain_is_spelt((struct plain_text){value, false}, '.')) {
            key = category_key(seed, value);
        }
        key = arrow_is_valid(strip.array, i) ? key : strip.column->missing_key;
        memcpy(strip.to, &key, sizeof key);
        begin = next;
    }
    return true;
}

__attribute__((flatten)) static void put_integer_categories(struct strip strip, int width)
{
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        int64_t number = arrow_integer(strip.array, width, i);
        char digits[INTEGER_BYTES];
        struct span text = text_put_integer(
            digits + sizeof digits, number < 0 ? -(uint64_t)number : (uint64_t)number, number < 0);
        uint64_t key = arrow_is_valid(strip.array, i) ? category_key(strip.column->seed, text)
                                                      : strip.column->missing_key;
        memcpy(strip.to, &key, sizeof key);
    }
}

/* Which values are missing cannot be guessed, so no branch depends on that. Missing gives 0. */
static void put_logs_of_integers(struct strip strip, int width)
{
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        int64_t number =
            arrow_integer(strip.array, width, i) & -(int64_t)arrow_is_valid(strip.array, i);
        float magnitude = log_scale_whole(number < 0 ? -(uint64_t)number : (uint64_t)number);
        memcpy(strip.to, &(float){copysignf(magnitude, (float)number)}, sizeof(float));
    }
}

static bool put_doubles(struct strip strip)
{
    const double *numbers = (const double *)strip.array->buffers[1] + strip.array->offset;
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        double number = arrow_is_valid(strip.array, i) ? numbers[i] + 0.0 : NAN;
        TRY(!(fabs(number) > FLT_MAX));
        if (strip.column->transform == TRANSFORM_LOG && number >= 0 && number < LOG_TABLE_SIZE &&
            number == (double)(int)number) {
            memcpy(strip.to, &LOG_TABLE[(int)number], sizeof(float));
        } else {
            put_number(strip.to, strip.column, number);
        }
    }
    return true;
}

static bool put_usual_labels(struct strip strip, int width)
{
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        int64_t label = arrow_integer(strip.array, width, i);
        TRY((uint64_t)label <= 1 && arrow_is_valid(strip.array, i));
        memcpy(strip.to, &(float){(float)label}, sizeof(float));
    }
    return true;
}

/* False if the strip must be read cell by cell. */
static bool put_strip(struct strip strip, const struct feature_schema *features,
                      const struct arrow_type *type)
{
    enum role role = strip.column->role;
    TRY(type->index_width == 0 && !feature_schema_missing(features));
    if (type->kind == ARROW_TEXT) {
        return role == ROLE_CATEGORY && put_plain_categories(strip, type->width);
    }
    if (type->kind == ARROW_REAL) {
        return role == ROLE_NUMBER && type->width == sizeof(double) && put_doubles(strip);
    }
    TRY(type->kind == ARROW_SIGNED);
    if (role == ROLE_CATEGORY) {
        put_integer_categories(strip, type->width);
        return true;
    }
    if (role == ROLE_NUMBER && strip.column->transform == TRANSFORM_LOG) {
        put_logs_of_integers(strip, type->width);
        return true;
    }
    return role == ROLE_LABEL && label_rule_is_usual(&features->label) &&
           put_usual_labels(strip, type->width);
}

void prepared_rows_add(struct prepared_rows *rows, const struct dialect *dialect,
                       const struct column *column, const struct arrow_type *type,
                       const struct ArrowArray *array, int64_t first)
{
    const struct feature_schema *features = dialect->features;
    size_t offset = offset_of(features, column);
    struct strip strip = {rows->bytes.items + offset,   rows->row_bytes, first,
                          first + (int64_t)rows->count, column,          array};
    if (put_strip(strip, features, type)) {
        return;
    }
    for (size_t r = 0; r < rows->count; r++) {
        char *row = rows->bytes.items + r * rows->row_bytes;
        struct value_buffer buffer;
        struct cell cell;
        struct error unused;
        if (!arrow_value(type, array, first + (int64_t)r, &buffer, &cell, &unused) ||
            !put_cell(row + offset, &rows->scratch, features, column, cell)) {
            memset(row, 0, sizeof(uint16_t));
        }
    }
}

void prepared_rows_close(struct prepared_rows *rows)
{
    free(rows->bytes.items);
    example_close(&rows->scratch);
}

bool prepared_row_store(struct span row, const struct feature_schema *features, struct batch *batch,
                        struct error *error)
{
    struct keys *keys = &batch->groups[0].keys;
    struct prepared_head head;
    memcpy(&head, row.bytes, sizeof head);
    if (keys->count > BATCH_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the batch has more than %d ids", BATCH_IDS_MAX);
    }
    TRY(ARRAY_PUSH(&batch->labels, head.label, error));
    TRY(!features->weighted || ARRAY_PUSH(&batch->weights, head.weight, error));
    TRY(ARRAY_APPEND(&batch->numbers, row.bytes + sizeof head, features->numbers, error));
    TRY(ARRAY_APPEND(keys, row.bytes + keys_offset(features), features->slots[0], error));
    batch->examples++;
    return true;
}
