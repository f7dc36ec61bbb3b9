#include "common/data/formats/prepared_row.h"

#include <stddef.h>

#include "common/data/features/values.h"
#include "common/data/formats/plain_cell.h"

enum {
    ROW_BYTES_MAX = 32 << 10,
    USUAL_ID_BYTES = 8,
    PREFETCH_ROWS = 64,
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
        prepared_put_number(to, column, scratch->numbers.items[column->raw]);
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

/* Some rows of one column. It has its own copy of what the loops need of the array, since for all
 * that the compiler knows each write may change that. */
struct strip {
    char *to;
    size_t stride;
    int64_t first; /* in the array's buffers */
    int64_t end;
    const uint8_t *validity; /* NULL if no value is null */
    const void *values;      /* NULL if all are */
    const struct column *column;
    const struct ArrowArray *array;
};

static struct strip strip_of(const struct column *column, const struct ArrowArray *array,
                             int64_t first, size_t count)
{
    bool has_values = array->n_buffers > 1;
    return (struct strip){.first = array->offset + first,
                          .end = array->offset + first + (int64_t)count,
                          .validity = has_values && array->null_count ? array->buffers[0] : NULL,
                          .values = has_values ? array->buffers[1] : NULL,
                          .column = column,
                          .array = array};
}

/* All ones for a value, and 0 for a null. Which are null cannot be guessed, so the loops mask
 * where they might branch. */
static uint64_t mask_at(struct strip strip, int64_t i)
{
    return strip.validity ? -(uint64_t)(strip.validity[i >> 3] >> (i & 7) & 1) : UINT64_MAX;
}

static int64_t integer_at(struct strip strip, int width, int64_t i)
{
    return width == sizeof(int64_t) ? ((const int64_t *)strip.values)[i]
                                    : ((const int32_t *)strip.values)[i];
}

static void put_key(char *to, uint64_t key, uint64_t mask, uint64_t missing_key)
{
    memcpy(to, &(uint64_t){(key & mask) | (missing_key & ~mask)}, sizeof key);
}

/* It has no early exit, so that it is vectorised. */
static bool is_plain_without_points(struct span text)
{
    uint8_t others = 0;
    for (size_t i = 0; i < text.length; i++) {
        others |= (uint8_t)(!is_plain_byte(text.bytes[i], '.'));
    }
    return !others;
}

/* Once flattened, the hash is specialised for the usual length. */
static uint64_t plain_key(struct span value, uint64_t seed, uint64_t missing_key)
{
    if (value.length == USUAL_ID_BYTES) {
        return category_key(seed, (struct span){value.bytes, USUAL_ID_BYTES});
    }
    return value.length > 0 && plain_is_spelt((struct plain_text){value, false}, '.')
               ? category_key(seed, value)
               : missing_key;
}

/* Takes the strip if none of its text needs trimming or respelling. */
__attribute__((flatten)) static bool put_plain_categories(struct strip strip, int width)
{
    const char *text = strip.array->buffers[2];
    int64_t start = integer_at(strip, width, strip.first);
    size_t bytes = (size_t)(integer_at(strip, width, strip.end) - start);
    TRY(text && is_plain_without_points((struct span){text + start, bytes}));
    uint64_t seed = strip.column->seed;
    uint64_t missing_key = strip.column->missing_key;
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        int64_t end = integer_at(strip, width, i + 1);
        struct span value = {text + start, (size_t)(end - start)};
        put_key(strip.to, plain_key(value, seed, missing_key), mask_at(strip, i), missing_key);
        start = end;
    }
    return true;
}

/* The same for views, whose text does not lie end to end. */
__attribute__((flatten)) static bool put_plain_views(struct strip strip)
{
    uint64_t seed = strip.column->seed;
    uint64_t missing_key = strip.column->missing_key;
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        uint64_t key = missing_key;
        if (mask_at(strip, i)) {
            struct span view = {(const char *)strip.values + i * ARROW_VIEW_BYTES,
                                ARROW_VIEW_BYTES};
            struct span value = arrow_view_text(strip.array, view.bytes);
            struct plain_text plain = value.length <= ARROW_VIEW_INLINE_MAX
                                          ? plain_run(view, sizeof(int32_t), '.')
                                          : plain_run(value, 0, '.');
            TRY(plain.text.length >= value.length);
            key = plain_key(value, seed, missing_key);
        }
        memcpy(strip.to, &key, sizeof key);
    }
    return true;
}

__attribute__((flatten)) static void put_integer_categories(struct strip strip, int width)
{
    uint64_t seed = strip.column->seed;
    uint64_t missing_key = strip.column->missing_key;
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        int64_t number = integer_at(strip, width, i);
        char digits[INTEGER_BYTES];
        struct span text = text_put_integer(
            digits + sizeof digits, number < 0 ? -(uint64_t)number : (uint64_t)number, number < 0);
        put_key(strip.to, category_key(seed, text), mask_at(strip, i), missing_key);
    }
}

/* A missing one gives 0. */
static void put_logs_of_integers(struct strip strip, int width)
{
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        uint64_t number = (uint64_t)integer_at(strip, width, i) & mask_at(strip, i);
        float value = number < LOG_TABLE_SIZE ? LOG_TABLE[number]
                      : (int64_t)number < 0   ? -log_scale_whole(-number)
                                              : log_scale_whole(number);
        memcpy(strip.to, &value, sizeof value);
    }
}

static bool put_doubles(struct strip strip)
{
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        double number = mask_at(strip, i) ? ((const double *)strip.values)[i] : NAN;
        TRY(!(fabs(number) > FLT_MAX));
        if (strip.column->transform == TRANSFORM_LOG && number > 0 && number < LOG_TABLE_SIZE &&
            number == (double)(int)number) {
            memcpy(strip.to, &LOG_TABLE[(int)number], sizeof(float));
        } else {
            prepared_put_number(strip.to, strip.column, number);
        }
    }
    return true;
}

static bool put_usual_labels(struct strip strip, int width)
{
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        int64_t label = integer_at(strip, width, i);
        TRY((uint64_t)label <= 1 && mask_at(strip, i));
        memcpy(strip.to, &(float){(float)label}, sizeof(float));
    }
    return true;
}

/* False if the strip must be read cell by cell. */
static bool put_strip(struct strip strip, const struct feature_schema *features,
                      const struct arrow_type *type)
{
    enum role role = strip.column->role;
    TRY(strip.values && type->index_width == 0 && !feature_schema_missing(features));
    if (type->kind == ARROW_TEXT) {
        return role == ROLE_CATEGORY && put_plain_categories(strip, type->width);
    }
    if (type->kind == ARROW_TEXT_VIEW) {
        return role == ROLE_CATEGORY && put_plain_views(strip);
    }
    if (type->kind == ARROW_REAL) {
        return role == ROLE_NUMBER && type->width == sizeof(double) && put_doubles(strip);
    }
    TRY(type->kind == ARROW_SIGNED && (size_t)type->width >= sizeof(int32_t));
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

/* Puts the value at place i of the strip's buffers, unless it has a fault. */
static bool put_value(struct strip strip, int64_t i, struct example *scratch,
                      const struct feature_schema *features, const struct arrow_type *type)
{
    struct value_buffer buffer;
    struct cell cell;
    struct error unused;
    TRY(arrow_value(type, strip.array, i - strip.array->offset, &buffer, &cell, &unused));
    return put_cell(strip.to + (size_t)(i - strip.first) * strip.stride, scratch, features,
                    strip.column, cell);
}

/* In runs, so that one entry that is not plain slows few others. */
static bool hash_dictionary(struct keys *keys, struct example *scratch,
                            const struct feature_schema *features, struct strip rows,
                            struct arrow_type type)
{
    const struct ArrowArray *dictionary = rows.array->dictionary;
    size_t count = (size_t)dictionary->length;
    struct error unused;
    type.index_width = 0;
    TRY(count > 0 && ARRAY_RESIZE(keys, count, &unused));
    for (size_t done = 0; done < count; done += PREPARED_ROWS_MAX) {
        struct strip strip =
            strip_of(rows.column, dictionary, (int64_t)done, MIN(count - done, PREPARED_ROWS_MAX));
        strip.to = (char *)(keys->items + done);
        strip.stride = sizeof(uint64_t);
        if (put_strip(strip, features, &type)) {
            continue;
        }
        for (int64_t i = strip.first; i < strip.end; i++) {
            TRY(put_value(strip, i, scratch, features, &type));
        }
    }
    return true;
}

static uint64_t entry_at(struct strip strip, int width, int64_t i)
{
    return width == sizeof(uint32_t)   ? ((const uint32_t *)strip.values)[i]
           : width == sizeof(uint16_t) ? ((const uint16_t *)strip.values)[i]
                                       : ((const uint8_t *)strip.values)[i];
}

/* The keys of all columns together outgrow the cache. */
static bool put_known_categories(struct strip strip, int width, const struct keys *known)
{
    int64_t last_row = strip.array->offset + strip.array->length - 1;
    const uint64_t *keys = known->items;
    size_t last_entry = known->count - 1;
    uint64_t missing_key = strip.column->missing_key;
    for (int64_t i = strip.first; i < strip.end; i++, strip.to += strip.stride) {
        uint64_t later = entry_at(strip, width, MIN(i + PREFETCH_ROWS, last_row));
        __builtin_prefetch(keys + MIN(later, last_entry));
        uint64_t mask = mask_at(strip, i);
        uint64_t entry = entry_at(strip, width, i) & mask;
        TRY(entry <= last_entry);
        put_key(strip.to, keys[entry], mask, missing_key);
    }
    return true;
}

/* False if the strip must be read cell by cell. */
static bool put_by_dictionary(struct strip strip, struct example *scratch,
                              const struct feature_schema *features, const struct arrow_type *type,
                              struct dictionary_keys *known)
{
    TRY(type->index_width > 0 && (size_t)type->index_width <= sizeof(uint32_t));
    TRY(strip.values && strip.column->role == ROLE_CATEGORY && !known->is_bypassed);
    TRY(type->kind == ARROW_TEXT || type->kind == ARROW_TEXT_VIEW);
    const void *source = strip.array->dictionary->buffers[1];
    if (source != known->source) {
        known->source = source;
        known->has_faults = !hash_dictionary(&known->keys, scratch, features, strip, *type);
    }
    return known->keys.count > 0 && !known->has_faults &&
           put_known_categories(strip, type->index_width, &known->keys);
}

void prepared_rows_add(struct prepared_rows *rows, const struct dialect *dialect,
                       const struct column *column, const struct arrow_type *type,
                       const struct ArrowArray *array, int64_t first, struct dictionary_keys *known)
{
    const struct feature_schema *features = dialect->features;
    struct strip strip = strip_of(column, array, first, rows->count);
    strip.to = rows->bytes.items + offset_of(features, column);
    strip.stride = rows->row_bytes;
    if (put_by_dictionary(strip, &rows->scratch, features, type, known) ||
        put_strip(strip, features, type)) {
        return;
    }
    for (size_t r = 0; r < rows->count; r++) {
        if (!put_value(strip, strip.first + (int64_t)r, &rows->scratch, features, type)) {
            memset(rows->bytes.items + r * rows->row_bytes, 0, sizeof(uint16_t));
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
