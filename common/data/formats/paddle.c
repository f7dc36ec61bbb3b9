/* PaddlePaddle's two formats. Slot text is NAME:VALUE words, in which a name may repeat or be
 * absent. MultiSlot is, for each slot of --columns, a count and then that many values. */
#include <math.h>
#include <string.h>

#include "common/data/formats/column_names.h"
#include "common/data/formats/table.h"
#include "common/data/io/lines.h"

/* The value is what follows the first colon. */
static bool split_word(struct span word, struct span *name, struct span *value)
{
    *value = word;
    return span_split(value, ':', name) && name->length > 0 && value->length > 0;
}

static bool resembles_slot(struct span line)
{
    size_t words = 0;
    for (struct span word, name, value; span_next_word(&line, &word); words++) {
        double number;
        if (!split_word(word, &name, &value) || (words == 0 && !span_to_double(value, &number))) {
            return false;
        }
    }
    return words > 1;
}

/* Takes the next slot's values off the line. */
static bool next_slot(struct span *line, struct span *values, uint64_t *count)
{
    struct span word;
    TRY(span_next_word(line, &word) && span_to_unsigned(word, count));
    *values = *line;
    for (uint64_t i = 0; i < *count; i++) {
        TRY(span_next_word(line, &word));
    }
    values->length -= line->length;
    return true;
}

/* 0 if the line is not MultiSlot. */
static size_t count_slots(struct span line)
{
    size_t slots = 0;
    struct span values;
    for (uint64_t count; span_trim(line).length > 0; slots++) {
        if (!next_slot(&line, &values, &count)) {
            return 0;
        }
    }
    return slots;
}

static bool resembles_multislot(struct span line)
{
    return count_slots(line) > 1;
}

/* Ids are whole numbers, so a slot with a fraction holds numbers, as many as it ever has. */
static void note_value(struct column *column, struct span value, size_t index)
{
    double number;
    if ((memchr(value.bytes, '.', value.length) || memchr(value.bytes, '-', value.length)) &&
        span_to_double(value, &number) && number != floor(number)) {
        column->role = ROLE_NUMBER;
    }
    column->width = (uint32_t)MAX(column->width, MIN(index + 1, NUMBERS_MAX + 1));
}

/* Baidu's own logs put a 64-bit "feasign" first, and the number of its slot second. */
static bool has_ids_first(struct span line)
{
    enum {
        ID_DIGITS_MIN = 15,
        SLOT_DIGITS_MAX = 5
    };
    size_t words = 0;
    size_t reversed = 0;
    for (struct span word, name, value;
         span_next_word(&line, &word) && split_word(word, &name, &value); words++) {
        reversed += name.length >= ID_DIGITS_MIN && span_to_unsigned(name, &(uint64_t){0}) &&
                    value.length <= SLOT_DIGITS_MAX && span_to_unsigned(value, &(uint64_t){0});
    }
    return reversed >= 2 && 2 * reversed >= words;
}

static bool discover_in_slot_line(struct span line, struct feature_schema *features,
                                  struct error *error)
{
    uint32_t counts[COLUMNS_MAX];
    size_t known = 0;
    if (!resembles_slot(line)) {
        return true;
    }
    if (features->columns.count == 0 && has_ids_first(line)) {
        return FAIL(error, STATUS_INVALID,
                    "its items look like ID:SLOT, and not SLOT:ID; swap them with --pipe-command "
                    "\"sed -E 's/([^ :]+):([^ ]+)/\\2:\\1/g'\"");
    }
    for (struct span word, name, value;
         span_next_word(&line, &word) && split_word(word, &name, &value);) {
        struct column *column = feature_schema_add(features, name, error);
        TRY(column);
        while (known < features->columns.count) {
            counts[known++] = 0;
        }
        note_value(column, value, counts[column - features->columns.items]++);
    }
    return true;
}

static bool discover_in_multislot_line(struct span line, struct feature_schema *features,
                                       struct error *error)
{
    (void)error;
    struct span values;
    uint64_t count;
    bool whole = count_slots(line) == features->names.count;
    for (size_t i = 0; whole && i < features->names.count && next_slot(&line, &values, &count);
         i++) {
        struct column *column = feature_schema_find(features, span_of(features->names.items[i]));
        struct span value;
        for (size_t index = 0; column && span_next_word(&values, &value); index++) {
            note_value(column, value, index);
        }
    }
    return true;
}

static bool discover_multislots(struct span head, const char *label,
                                struct feature_schema *features, struct error *error)
{
    if (features->names.count == 0) {
        return FAIL(error, STATUS_INVALID,
                    "MultiSlot text does not name its slots; list them in order with --columns");
    }
    return table_discover(head, label, features, error);
}

/* A slot of numbers may be absent, but not short. A model file's inputs count for themselves. */
static bool check_count(const struct column *column, size_t count, const struct dialect *dialect,
                        struct error *error)
{
    bool is_for_inputs =
        feature_schema_has_inputs(dialect->features) && column->role != ROLE_WEIGHT;
    bool is_list =
        column->role == ROLE_CATEGORY || is_for_inputs || !dialect_reads_role(dialect, column);
    bool fits = is_list || count == column->width ||
                (count == 0 && (column->role == ROLE_NUMBER ||
                                (column->role == ROLE_WEIGHT && dialect->purpose == FOR_TESTING)));
    if (!fits) {
        return FAIL(error, STATUS_INVALID, "column %s: it has %zu value%s, not %u", column->name,
                    count, text_plural(count), column->width);
    }
    return true;
}

static bool add_value(struct example *example, const struct dialect *dialect,
                      const struct column *column, size_t index, struct cell cell,
                      struct error *error)
{
    if (dialect_reads(dialect, column) &&
        !dialect_add_cell(dialect, example, column, index, cell, error)) {
        return FAIL_WITHIN(error, "column %s", column->name);
    }
    return true;
}

static bool add_items(struct span name, const struct cells *items, const struct dialect *dialect,
                      struct example *example, struct error *error)
{
    const struct column *column = feature_schema_find(dialect->features, name);
    TRY(check_count(column, items->count, dialect, error));
    for (size_t i = 0; i < items->count; i++) {
        TRY(add_value(example, dialect, column, i, items->items[i], error));
    }
    return true;
}

static bool parse_slots(struct span line, const struct dialect *dialect, struct example *example,
                        struct error *error)
{
    const struct feature_schema *features = dialect->features;
    TRY(ARRAY_RESIZE(&example->counts, features->columns.count, error));
    uint32_t *counts = memset(example->counts.items, 0, features->columns.count * sizeof(uint32_t));
    bool any_known = false;
    for (struct span word, name, value; span_next_word(&line, &word);) {
        if (!split_word(word, &name, &value)) {
            return FAIL(error, STATUS_INVALID, "%s is not NAME:VALUE", span_quote(word).text);
        }
        const struct column *column = feature_schema_find(features, name);
        if (column) {
            any_known = true;
            size_t index = counts[column - features->columns.items]++;
            TRY(add_value(example, dialect, column, index, (struct cell){value, .decimal = '.'},
                          error));
        } else if (!features->closed && dialect->purpose == FOR_TRAINING) {
            return FAIL(error, STATUS_INVALID,
                        "column %s: it is not in the first lines of the training data; "
                        "list it in --features or --ignore",
                        span_quote(name).text);
        }
    }
    for (size_t i = 0; i < features->columns.count; i++) {
        TRY(check_count(&features->columns.items[i], counts[i], dialect, error));
    }
    if (!any_known) {
        return FAIL(error, STATUS_INVALID, "the model has none of its slots");
    }
    return true;
}

static bool begin_multislots(struct span head, struct dialect *dialect, struct error *error)
{
    const struct strings *names = &dialect->features->names;
    struct lines lines = lines_of_text(head, NO_CELLS);
    struct span line;
    bool unlabelled =
        lines_next_in_text(&lines, &line) && table_lacks_labels(count_slots(line), names, dialect);
    return column_names_map(names, unlabelled, dialect, error);
}

static bool parse_multislots(struct span line, const struct dialect *dialect,
                             struct example *example, struct error *error)
{
    for (size_t i = 0; i < dialect->cells.count; i++) {
        const struct column *column = dialect->cells.items[i];
        struct span values;
        uint64_t count;
        if (!next_slot(&line, &values, &count)) {
            return FAIL(error, STATUS_INVALID,
                        "column %zu of %zu: it lacks its count, or that many values", i + 1,
                        dialect->cells.count);
        }
        TRY(!column || check_count(column, count, dialect, error));
        struct span value;
        for (size_t index = 0; column && span_next_word(&values, &value); index++) {
            TRY(add_value(example, dialect, column, index, (struct cell){value, .decimal = '.'},
                          error));
        }
    }
    if (span_trim(line).length != 0) {
        return FAIL(error, STATUS_INVALID,
                    "column %zu: the line goes on past the last of --columns",
                    dialect->cells.count + 1);
    }
    return true;
}

const struct format FORMAT_SLOT = {.name = "slot",
                                   .names_label = true,
                                   .transform = TRANSFORM_NONE,
                                   .resembles = resembles_slot,
                                   .discover_line = discover_in_slot_line,
                                   .parse = parse_slots,
                                   .add_items = add_items};

const struct format FORMAT_MULTISLOT = {.name = "multislot",
                                        .names_label = true,
                                        .transform = TRANSFORM_NONE,
                                        .resembles = resembles_multislot,
                                        .discover = discover_multislots,
                                        .discover_line = discover_in_multislot_line,
                                        .begin = begin_multislots,
                                        .parse = parse_multislots,
                                        .add_items = add_items};
