/* A column has a loop of its own for each usual type, which takes the usual values. Any other value
 * goes through the rules that every format shares. */
#include "serving/server/column_reader.h"

#include "common/data/features/values.h"
#include "common/data/formats/plain_cell.h"
#include "common/data/formats/prepared_row.h"

enum {
    WORD_BYTES = sizeof(uint64_t)
};

/* What is left of one column of a batch. */
struct strip {
    const struct column *column;
    const char *from;
    char *to;
    size_t stride;
    size_t count;
};

bool column_reader_suits(const struct feature_schema *features)
{
    struct dialect dialect = dialect_of("", features, FOR_PREDICTION);
    return prepared_rows_suit(&dialect);
}

static void advance(struct strip *strip, const char *from)
{
    strip->from = from;
    strip->to += strip->stride;
    strip->count--;
}

/* Whether all 8 bytes are ASCII from '0' up, so that there is no space, quote, comma or point. */
static bool is_plain_word(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return (((word - 0x3030303030303030) | word) & 0x8080808080808080) == 0;
}

static bool is_spelt(struct span text)
{
    struct plain_text plain = plain_run(text, 0, ' ');
    return plain.text.length == text.length && plain_is_spelt(plain, '.');
}

/* These stop at the first value that they do not take. Flattened, the hash is specialised for 8
 * bytes. */
__attribute__((flatten)) static struct strip put_text_categories(struct strip strip)
{
    uint64_t seed = strip.column->seed;
    while (strip.count > 0) {
        const char *next = strip.from;
        struct span text = tensor_next_text(&next);
        uint64_t key;
        if (text.length == WORD_BYTES && is_plain_word(text.bytes)) {
            key = category_key(seed, (struct span){text.bytes, WORD_BYTES});
        } else if (text.length == 0) {
            key = strip.column->missing_key;
        } else if (is_spelt(text)) {
            key = category_key(seed, text);
        } else {
            break;
        }
        memcpy(strip.to, &key, sizeof key);
        advance(&strip, next);
    }
    return strip;
}

/* Of INT32 or INT64. */
static int64_t integer_at(const char *element, size_t bytes)
{
    int32_t narrow;
    int64_t wide;
    if (bytes == sizeof narrow) {
        memcpy(&narrow, element, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, element, sizeof wide);
    return wide;
}

__attribute__((flatten)) static struct strip put_integer_categories(struct strip strip,
                                                                    size_t bytes)
{
    for (; strip.count > 0; advance(&strip, strip.from + bytes)) {
        int64_t number = integer_at(strip.from, bytes);
        char digits[INTEGER_BYTES];
        struct span text = text_put_integer(
            digits + sizeof digits, number < 0 ? -(uint64_t)number : (uint64_t)number, number < 0);
        memcpy(strip.to, &(uint64_t){category_key(strip.column->seed, text)}, sizeof(uint64_t));
    }
    return strip;
}

/* A float stands for its shortest decimal, which for a small whole number is itself. */
static inline bool read_number(enum tensor_type type, const char *element, double *number)
{
    if (type == TENSOR_FP64) {
        memcpy(number, element, sizeof *number);
        return !(fabs(*number) > FLT_MAX);
    }
    if (type == TENSOR_FP32) {
        float narrow;
        memcpy(&narrow, element, sizeof narrow);
        *number = narrow;
        return isnan(narrow) || (fabsf(narrow) <= 0x1p24F && narrow == (float)(int32_t)narrow);
    }
    *number = (double)integer_at(element, TENSOR_TYPE_FACTS[type].bytes);
    return true;
}

static struct strip put_numbers(struct strip strip, enum tensor_type type)
{
    size_t bytes = TENSOR_TYPE_FACTS[type].bytes;
    bool takes_logs = strip.column->transform == TRANSFORM_LOG;
    for (double number; strip.count > 0 && read_number(type, strip.from, &number);) {
        if (takes_logs && number >= 0 && number < LOG_TABLE_SIZE && number == (int)number) {
            memcpy(strip.to, &LOG_TABLE[(int)number], sizeof(float));
        } else {
            prepared_put_number(strip.to, strip.column, number);
        }
        advance(&strip, strip.from + bytes);
    }
    return strip;
}

static struct strip put_usual_values(struct strip strip, enum tensor_type type)
{
    bool is_integer = type == TENSOR_INT32 || type == TENSOR_INT64;
    if (strip.column->role == ROLE_NUMBER) {
        return is_integer || type == TENSOR_FP32 || type == TENSOR_FP64 ? put_numbers(strip, type)
                                                                        : strip;
    }
    if (type == TENSOR_BYTES) {
        return put_text_categories(strip);
    }
    return is_integer ? put_integer_categories(strip, TENSOR_TYPE_FACTS[type].bytes) : strip;
}

static bool put_any_value(struct strip *strip, enum tensor_type type,
                          const struct feature_schema *features, struct example *scratch,
                          struct error *error)
{
    const struct column *column = strip->column;
    const char *next = strip->from;
    struct value_buffer buffer;
    struct cell cell = tensor_next_cell(type, &next, &buffer);
    cell.missing = feature_schema_missing(features);
    scratch->features.count = 0;
    TRY(example_add_cell(scratch, features, column, 0, cell, error));
    if (column->role == ROLE_CATEGORY) {
        memcpy(strip->to, &scratch->features.items[0].key, sizeof(uint64_t));
    } else {
        prepared_put_number(strip->to, column, scratch->numbers.items[column->raw]);
    }
    advance(strip, next);
    return true;
}

/* On failure the strip is at the value that is at fault. */
static bool put_strip(struct strip *strip, enum tensor_type type,
                      const struct feature_schema *features, struct example *scratch,
                      struct error *error)
{
    while (strip->count > 0) {
        if (!feature_schema_missing(features)) {
            *strip = put_usual_values(*strip, type);
        }
        TRY(strip->count == 0 || put_any_value(strip, type, features, scratch, error));
    }
    return true;
}

static struct strip strip_of(const struct bound_input *input, const struct feature_schema *features,
                             struct batch *batch, size_t count)
{
    const struct column *column = input->column;
    if (column_has_slot(column)) {
        return (struct strip){column, input->next,
                              (char *)(batch->groups->keys.items + column->slot),
                              features->slots[0] * sizeof(uint64_t), count};
    }
    return (struct strip){column, input->next, (char *)(batch->numbers.items + column->number),
                          features->numbers * sizeof(float), count};
}

/* Of the inputs that are repeated, or of the others. */
static bool put_columns(const struct feature_schema *features, struct bound_inputs *inputs,
                        bool repeated, size_t first, struct example *scratch, struct batch *batch,
                        struct error *error)
{
    size_t count = repeated ? 1 : batch->examples;
    for (size_t i = 0; i < inputs->list.count; i++) {
        struct bound_input *input = &inputs->list.items[i];
        if (input->is_repeated != repeated) {
            continue;
        }
        struct strip strip = strip_of(input, features, batch, count);
        if (!put_strip(&strip, input->tensor->type, features, scratch, error)) {
            return FAIL_WITHIN(error, "example %zu: column %s", first + count - strip.count + 1,
                               input->column->name);
        }
        input->next = repeated ? input->next : strip.from;
    }
    return true;
}

static void repeat_first_row(void *rows, size_t row_bytes, size_t count)
{
    for (size_t done = 1; done < count; done *= 2) {
        memcpy((char *)rows + done * row_bytes, rows, MIN(done, count - done) * row_bytes);
    }
}

bool column_reader_fill(const struct feature_schema *features, struct bound_inputs *inputs,
                        size_t first, size_t count, struct example *scratch, struct batch *batch,
                        struct error *error)
{
    struct keys *keys = &batch->groups->keys;
    log_table_init();
    TRY(example_clear(scratch, features, error));
    TRY(ARRAY_RESIZE(&batch->labels, count, error));
    TRY(ARRAY_RESIZE(&batch->numbers, count * features->numbers, error));
    TRY(ARRAY_RESIZE(keys, count * features->slots[0], error));
    batch->examples = count;
    memset(batch->labels.items, 0, count * sizeof(float));
    batch->numbers.items[0] = 0; /* a model with no numeric feature has this one */
    TRY(put_columns(features, inputs, true, first, scratch, batch, error));
    repeat_first_row(batch->numbers.items, features->numbers * sizeof(float), count);
    repeat_first_row(keys->items, features->slots[0] * sizeof(uint64_t), count);
    return put_columns(features, inputs, false, first, scratch, batch, error);
}
