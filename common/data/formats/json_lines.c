/* A line is parsed whole, and the values of the columns that are read become a packed row. So they
 * mean what they would in Parquet. A key that a line lacks is a missing value. */
#include "common/data/formats/json_lines.h"

#include <ctype.h>
#include <math.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/data/formats/column_names.h"
#include "common/data/formats/folder_columns.h"
#include "common/data/formats/packed_row.h"
#include "common/data/io/container.h"
#include "common/data/io/lines.h"

enum {
    INT64_DIGITS = 19,
    CHECKED_LINES_MIN = 50,
    CHECKED_LINES_MAX = 1000,
};

/* The length of the string, the bare word or the other byte that the text starts with. */
static size_t token_length(struct span text)
{
    size_t end = 1;
    if (text.bytes[0] == '"') {
        while (end < text.length && text.bytes[end] != '"') {
            end += text.bytes[end] == '\\' ? 2 : 1;
        }
        return MIN(end + 1, text.length);
    }
    for (end = 0; end < text.length && (isalnum((unsigned char)text.bytes[end]) ||
                                        (text.bytes[end] && strchr("+-.", text.bytes[end])));) {
        end++;
    }
    return MAX(end, 1);
}

/* Python writes NaN and Infinity, and ids may pass 2^63. Jansson takes none of those, so NaN
 * becomes null and the others strings. */
static bool make_standard(struct span line, struct chars *standard, struct error *error)
{
    while (line.length > 0) {
        struct span token = {line.bytes, token_length(line)};
        line = (struct span){line.bytes + token.length, line.length - token.length};
        size_t sign = token.length > 1 && token.bytes[0] == '-';
        struct span magnitude = {token.bytes + sign, token.length - sign};
        size_t digits = 0;
        while (digits < magnitude.length && isdigit((unsigned char)magnitude.bytes[digits])) {
            digits++;
        }
        bool quotes = (digits == magnitude.length && digits >= INT64_DIGITS) ||
                      span_is(magnitude, "Infinity");
        token = span_is(token, "NaN") ? span_of("null") : token;
        TRY(!quotes || ARRAY_PUSH(standard, '"', error));
        TRY(ARRAY_APPEND(standard, token.bytes, token.length, error));
        TRY(!quotes || ARRAY_PUSH(standard, '"', error));
    }
    return true;
}

static json_t *load_object(struct span line, struct error *error)
{
    json_error_t fault;
    json_t *object = json_loadb(line.bytes, line.length, JSON_REJECT_DUPLICATES, &fault);
    if (!object) {
        struct chars standard = {0};
        if (make_standard(line, &standard, error)) {
            object = json_loadb(standard.items, standard.count, JSON_REJECT_DUPLICATES, &fault);
        }
        free(standard.items);
    }
    if (json_is_object(object)) {
        return object;
    }
    text_make_printable(fault.text);
    bool is_open = !object && json_error_code(&fault) == json_error_premature_end_of_input;
    error_set(error, STATUS_INVALID, "it is not a JSON object%s%s%s", object ? "" : ": ",
              object ? "" : fault.text,
              is_open ? "; if objects span lines, give --pipe-command 'jq -c .'" : "");
    json_decref(object);
    return NULL;
}

static bool next_is_object(struct lines *lines, size_t keys_min)
{
    struct span line;
    TRY(lines_next_in_text(lines, &line) && container_is_json_lines(line));
    json_t *object = load_object(line, &(struct error){0});
    bool is_object = object && json_object_size(object) >= keys_min;
    json_decref(object);
    return is_object;
}

/* A table with no header may start with a cell of JSON, and JSON Lines with a bad line. */
bool json_lines_resemble(struct span head, const struct feature_schema *hints)
{
    struct lines lines = lines_of_text(head, NO_CELLS);
    if (container_is_json_lines(head)) {
        return hints->names.count == 0 || next_is_object(&lines, 0);
    }
    if (hints->format == &FORMAT_JSON_LINES && head.length > 0 &&
        memmem(head.bytes, head.length, "\n{\"", 3)) {
        return true;
    }
    return lines_next_in_text(&lines, &(struct span){0}) && next_is_object(&lines, 2);
}

/* A bad line is for training to report. */
static bool discover_keys(struct span line, struct feature_schema *features, struct error *error)
{
    json_t *object = load_object(line, error);
    bool ok = object || features->columns.count > 0 || line.length > 1;
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value)
    {
        struct span name = span_trim(span_of(key));
        if (ok && !column_name_is_blank(name)) {
            struct column *column = feature_schema_add(features, name, error);
            ok = column != NULL;
            if (ok && json_is_array(value)) {
                column->multi = true;
            }
        }
    }
    json_decref(object);
    return ok;
}

/* Marks, by position, the columns that the next line has. False if there is no line. */
static bool mark_keys(struct lines *lines, const struct feature_schema *features, bool *marks)
{
    struct span line;
    TRY(lines_next_in_text(lines, &line));
    json_t *object = load_object(line, &(struct error){0});
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value)
    {
        const struct column *column = feature_schema_find(features, span_trim(span_of(key)));
        if (column) {
            marks[column - features->columns.items] = true;
        }
    }
    json_decref(object);
    return true;
}

/* Prediction has a warning of its own for categories, which goes by all of its input. */
static bool is_missed(const struct dialect *dialect, const struct column *column)
{
    bool is_number = column->role == ROLE_NUMBER || column->holds_numbers;
    return column->role != ROLE_WEIGHT && dialect_reads(dialect, column) &&
           (dialect->purpose == FOR_TESTING || is_number);
}

/* Any other table is refused if it lacks a feature. Here the key may only be rare. */
static void warn_of_absent_keys(const struct dialect *dialect, const bool *there, size_t lines)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    const struct feature_schema *features = dialect->features;
    char names[ERROR_MESSAGE_BYTES / 2] = "";
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        if (!there[i] && is_missed(dialect, column)) {
            text_append(names, sizeof names, "%s%s", *names ? "," : "", column->name);
        }
    }
    if (*names && lines >= CHECKED_LINES_MIN && !atomic_flag_test_and_set(&warned)) {
        log_warning(
            "%s: none of its first %zu lines has these keys, so they are read as missing: %s",
            files_display_name(dialect->path), lines, names);
    }
}

/* The first line tells which columns a folder's name gives. Any line may have any other. */
static bool begin(struct span head, struct dialect *dialect, struct error *error)
{
    const struct feature_schema *features = dialect->features;
    bool in_line[COLUMNS_MAX] = {false};
    bool there[COLUMNS_MAX];
    struct lines lines = lines_of_text(head, NO_CELLS);
    size_t count = mark_keys(&lines, features, in_line);
    memcpy(there, in_line, sizeof there);
    TRY(folder_columns_learn(dialect, there, error));
    bool in_head[COLUMNS_MAX];
    memcpy(in_head, there, sizeof in_head);
    if (dialect->purpose != FOR_TRAINING) {
        while (count < CHECKED_LINES_MAX && mark_keys(&lines, features, in_head)) {
            count++;
        }
        warn_of_absent_keys(dialect, in_head, count);
    }
    dialect->decimal = features->usual_decimal;
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        bool lacks_weights = column->role == ROLE_WEIGHT && !in_head[i] &&
                             dialect->purpose == FOR_TESTING && !features->label.counts_clicks;
        bool is_read = dialect_reads(dialect, column) && there[i] == in_line[i] && !lacks_weights;
        dialect->lacks_weights |= lacks_weights;
        TRY(ARRAY_PUSH(&dialect->cells, is_read ? column : NULL, error));
    }
    return true;
}

static bool read_scalar(const json_t *value, struct value_buffer *buffer, struct cell *cell,
                        struct error *error)
{
    switch (json_typeof(value)) {
    case JSON_STRING:
        *cell = cell_of_text((struct span){json_string_value(value), json_string_length(value)});
        return true;
    case JSON_INTEGER:
        *cell = cell_of_integer(json_integer_value(value), buffer);
        return true;
    case JSON_REAL:
    case JSON_NULL:
        *cell = cell_of_real(json_is_null(value) ? NAN : json_real_value(value), buffer);
        return true;
    case JSON_TRUE:
    case JSON_FALSE:
        *cell = cell_of_text(span_of(json_is_true(value) ? "true" : "false"));
        return true;
    default:
        return FAIL(error, STATUS_INVALID,
                    "it holds %s, which cannot be a feature; leave it out with --ignore",
                    json_is_object(value) ? "an object" : "a list of lists");
    }
}

static bool pack_value(const json_t *value, struct chars *packed, struct error *error)
{
    struct value_buffer buffer;
    struct cell cell;
    if (!json_is_array(value)) {
        return read_scalar(value, &buffer, &cell, error) && packed_cell_add(packed, cell, error);
    }
    size_t start = packed->count;
    TRY(packed_cell_add(packed, (struct cell){0}, error));
    for (size_t i = 0; i < json_array_size(value); i++) {
        TRY(read_scalar(json_array_get(value, i), &buffer, &cell, error));
        TRY(packed_list_add(packed, cell, error));
    }
    packed_list_end(packed, start);
    return true;
}

static void warn_of_late_key(const struct dialect *dialect, struct span name)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (dialect->purpose == FOR_TRAINING && !dialect->features->closed &&
        !column_name_is_blank(name) && !atomic_flag_test_and_set(&warned)) {
        log_warning("%s: the key %s is not in the first lines of the training data, so it is left "
                    "out; name it in --categorical, --dense or --ignore",
                    files_display_name(dialect->path), span_quote(name).text);
    }
}

static bool pack_object(json_t *object, const struct dialect *dialect, struct chars *packed,
                        struct error *error)
{
    const struct feature_schema *features = dialect->features;
    bool any_known = json_object_size(object) == 0;
    const char *key;
    json_t *value;
    packed->count = 0;
    json_object_foreach(object, key, value)
    {
        struct span name = span_trim(span_of(key));
        const struct column *column = feature_schema_find(features, name);
        any_known |= column != NULL;
        if (!column) {
            warn_of_late_key(dialect, name);
        } else if (dialect->cells.items[column - features->columns.items] &&
                   (!packed_row_add_column(packed, features, column, error) ||
                    !pack_value(value, packed, error))) {
            return FAIL_WITHIN(error, "column %s", column->name);
        }
    }
    return any_known || FAIL(error, STATUS_INVALID, "the model has none of its keys");
}

static bool parse(struct span line, const struct dialect *dialect, struct example *example,
                  struct error *error)
{
    json_t *object = load_object(line, error);
    bool ok = object && pack_object(object, dialect, &example->packed, error);
    json_decref(object);
    return ok && packed_row_parse((struct span){example->packed.items, example->packed.count},
                                  dialect, example, error);
}

static json_t *cell_to_json(struct cell cell)
{
    if (cell.kind == CELL_REAL) {
        return json_figure(cell_real(cell));
    }
    json_t *text = json_stringn(cell.text.length > 0 ? cell.text.bytes : "", cell.text.length);
    return text ? text : json_string(span_quote(cell.text).text);
}

bool json_lines_append_row(struct span row, const struct feature_schema *features,
                           struct chars *text, struct error *error)
{
    json_t *object = json_object();
    while (row.length > 0) {
        struct cell cell;
        const char *name = features->columns.items[packed_row_next(&row, features, &cell)].name;
        json_t *value = cell.kind == CELL_LIST ? json_array() : cell_to_json(cell);
        while (cell.kind == CELL_LIST && cell.text.length > 0) {
            json_array_append_new(value, cell_to_json(packed_cell_next(&cell.text, NULL)));
        }
        json_object_set_new(object, name, value);
    }
    char *line = json_dumps(object, JSON_COMPACT);
    bool ok = line ? ARRAY_APPEND(text, line, strlen(line), error)
                   : FAIL(error, STATUS_FAILED, "out of memory");
    free(line);
    json_decref(object);
    return ok;
}

const struct format FORMAT_JSON_LINES = {.name = "jsonl",
                                         .is_table = true,
                                         .has_types = true,
                                         .names_label = true,
                                         .transform = TRANSFORM_LOG,
                                         .discover_line = discover_keys,
                                         .begin = begin,
                                         .parse = parse};
