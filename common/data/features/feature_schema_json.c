#include "common/data/features/feature_schema_json.h"

#include <string.h>

#include "common/base/intern.h"
#include "common/base/json.h"
#include "common/data/features/input_json.h"
#include "common/data/formats/format.h"

static json_t *column_to_json(const struct column *column)
{
    json_t *object = json_pack("{ssss}", "name", column->name, "role", ROLE_NAMES[column->role]);
    if ((column->role == ROLE_CATEGORY || column->role == ROLE_NUMBER) && column->multi) {
        json_object_set_new(object, "multi", json_true());
    }
    if (column->added) {
        json_object_set_new(object, "added", json_integer((json_int_t)column->added));
    }
    if (column->role == ROLE_NUMBER) {
        json_t *statistics = json_array();
        for (size_t i = 0; i < column->statistics.count; i++) {
            json_array_append_new(statistics, json_real(column->statistics.items[i]));
        }
        json_object_update_new(object, json_pack("{sssiso}", "transform",
                                                 TRANSFORM_NAMES[column->transform], "width",
                                                 (int)column->width, "statistics", statistics));
    }
    return object;
}

static json_t *strings_to_json(const struct strings *strings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < strings->count; i++) {
        json_array_append_new(array, json_string(strings->items[i]));
    }
    return array;
}

static bool strings_from_json(struct strings *strings, const json_t *array, struct error *error)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        TRY(item && strings_add(strings, item, strlen(item), error));
    }
    return true;
}

/* What is as usual is left out. */
static void add_reading_rules(json_t *object, const struct feature_schema *features)
{
    if (features->reading > READING_1) {
        json_object_set_new(object, "reading", json_integer(features->reading));
    }
    if (features->missing.count > 0) {
        json_object_set_new(object, "missing", strings_to_json(&features->missing));
    }
    if (features->label.has_threshold) {
        json_object_set_new(object, "label_threshold", json_real(features->label.threshold));
    }
    if (features->label.counts_clicks) {
        json_object_set_new(object, "trials", json_true());
    }
}

static bool take_reading_rules(struct feature_schema *features, const json_t *object,
                               struct error *error)
{
    uint64_t reading = MAX(json_count_at(object, "reading"), READING_1);
    TRY(reading <= READING_2);
    features->reading = (enum reading_rules)reading;
    features->label.threshold = json_number_value(json_object_get(object, "label_threshold"));
    features->label.has_threshold = json_object_get(object, "label_threshold") != NULL;
    features->label.counts_clicks = json_is_true(json_object_get(object, "trials"));
    return strings_from_json(&features->missing, json_object_get(object, "missing"), error);
}

bool feature_schema_needs_format_2(const struct feature_schema *features)
{
    bool needs = feature_schema_has_inputs(features) || features->missing.count > 0 ||
                 features->label.has_threshold || features->label.counts_clicks ||
                 (features->format && features->format->has_types);
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        needs |= column->multi && (column->role == ROLE_NUMBER ||
                                   (column->role == ROLE_CATEGORY && !*features->multi_separator));
    }
    return needs;
}

const char *feature_schema_format(const struct feature_schema *features, struct error *error)
{
    json_t *columns = json_array();
    json_t *names = strings_to_json(&features->names);
    for (size_t i = 0; i < features->columns.count; i++) {
        json_array_append_new(columns, column_to_json(&features->columns.items[i]));
    }
    json_t *object =
        json_pack("{s:s s:s s:s s:s s:b s:b s:b s:o s:o}", "format", features->format->name,
                  "decimal", (char[]){features->usual_decimal, '\0'}, "positive",
                  features->label.positive, "multi_separator", features->multi_separator, "means",
                  features->means, "closed", features->closed, "groups_apart",
                  features->groups_apart, "names", names, "columns", columns);
    json_object_set_new(object, "negative_share", json_real(features->negative_share));
    json_object_set_new(object, "changes", json_integer((json_int_t)features->changes));
    add_reading_rules(object, features);
    bool whole = !feature_schema_has_inputs(features) ||
                 json_object_set_new(object, "inputs", inputs_to_json(&features->inputs)) == 0;
    char *text = whole ? json_dumps(object, JSON_COMPACT) : NULL;
    json_decref(object);
    const char *kept = text && strlen(text) <= FEATURE_SCHEMA_BYTES_MAX ? intern(text) : NULL;
    free(text);
    if (!kept) {
        error_set(error, STATUS_TOO_LARGE, "the columns cannot be described in %d MiB of UTF-8",
                  FEATURE_SCHEMA_BYTES_MAX >> 20);
    }
    return kept;
}

/* -1 if it is not among them. */
static int position_in(const char *const *words, const char *word)
{
    int position = cell_find_word(span_of(word), words);
    return position >= 0 && strcmp(words[position], word) == 0 ? position : -1;
}

static bool add_column(struct feature_schema *features, json_t *object, struct error *error)
{
    const char *name;
    const char *role;
    const char *transform = "none";
    int multi = 0;
    int width = 1;
    json_t *statistics = NULL;
    TRY(json_unpack(object, "{sssss?bs?ss?is?o}", "name", &name, "role", &role, "multi", &multi,
                    "transform", &transform, "width", &width, "statistics", &statistics) == 0);
    TRY(position_in(ROLE_NAMES, role) >= 0 && position_in(TRANSFORM_NAMES, transform) >= 0);
    TRY(width >= 1 && width <= NUMBERS_MAX);
    struct column *column = feature_schema_add(features, span_of(name), error);
    TRY(column);
    column->role = (enum role)position_in(ROLE_NAMES, role);
    column->transform = (enum transform)position_in(TRANSFORM_NAMES, transform);
    column->multi = multi;
    column_set_added(column, json_count_at(object, "added"));
    column->width = (uint32_t)width;
    for (size_t i = 0; i < json_array_size(statistics); i++) {
        TRY(ARRAY_PUSH(&column->statistics, json_number_value(json_array_get(statistics, i)),
                       error));
    }
    return column->transform != TRANSFORM_STANDARDIZE ||
           column->statistics.count == 2 * (size_t)width;
}

/* Like add_column(), it may fail without setting the error: the caller says what is wrong. */
static bool read_object(struct feature_schema *features, json_t *object, struct error *error)
{
    const char *format;
    const char *decimal;
    const char *positive;
    const char *separator;
    int flags[3];
    json_t *names;
    json_t *columns;
    TRY(json_unpack(object, "{s:s s:s s:s s:s s:b s:b s:b s:o s:o}", "format", &format, "decimal",
                    &decimal, "positive", &positive, "multi_separator", &separator, "means",
                    &flags[0], "closed", &flags[1], "groups_apart", &flags[2], "names", &names,
                    "columns", &columns) == 0);
    *features =
        (struct feature_schema){format_find(format), .usual_decimal = *decimal, .means = flags[0],
                                .closed = flags[1], .groups_apart = flags[2]};
    text_format(features->label.positive, sizeof features->label.positive, "%s", positive);
    text_format(features->multi_separator, sizeof features->multi_separator, "%s", separator);
    double share = json_figure_at(object, "negative_share");
    features->negative_share = share > 0 && share < 1 ? share : 1;
    features->changes = json_count_at(object, "changes");
    TRY(features->format && (!features->groups_apart || features->format == &FORMAT_CTR));
    TRY(strings_from_json(&features->names, names, error));
    TRY(take_reading_rules(features, object, error));
    for (size_t i = 0; i < json_array_size(columns); i++) {
        TRY(add_column(features, json_array_get(columns, i), error));
    }
    json_t *inputs = json_object_get(object, "inputs");
    if (!inputs) {
        return !feature_schema_find_role(features, ROLE_INPUT);
    }
    TRY(features->format->names_label && features->changes == 0);
    return inputs_from_json(&features->inputs, inputs, error);
}

bool feature_schema_parse(struct feature_schema *features, const char *text, struct error *error)
{
    json_t *object = json_loads(text, 0, NULL);
    bool ok = read_object(features, object, error);
    bool has_tables = json_object_get(object, "tables");
    json_decref(object);
    if (has_tables) {
        return FAIL(error, STATUS_INVALID,
                    "it is of a program's own model, which only that program can run");
    }
    return ok ? feature_schema_finish(features, error)
              : FAIL(error, STATUS_INVALID,
                     "its description of the columns is damaged, or from a newer Sounder");
}

struct role_text column_describe(const struct column *column)
{
    struct role_text role = {"absent"};
    if (!column) {
        return role;
    }
    bool is_list = column->role == ROLE_CATEGORY && column->multi;
    text_format(role.text, sizeof role.text, "%s",
                is_list ? "categories" : ROLE_NAMES[column->role]);
    if (column->role == ROLE_NUMBER) {
        text_format(role.text, sizeof role.text, column->width > 1 ? "%u numbers" : "number",
                    column->width);
        text_append(role.text, sizeof role.text, " (%s)", TRANSFORM_NAMES[column->transform]);
    }
    return role;
}

static bool match_column(const struct feature_schema *saved, const struct feature_schema *fresh,
                         const char *name, struct error *error)
{
    const struct column *old = feature_schema_find(saved, span_of(name));
    const struct column *new = feature_schema_find(fresh, span_of(name));
    bool unused = (!old || old->role == ROLE_IGNORED) && (!new || new->role == ROLE_IGNORED);
    if (!unused && strcmp(column_describe(old).text, column_describe(new).text) != 0) {
        return FAIL(error, STATUS_REFUSED, "column %s is \"%s\" there, and \"%s\" here", name,
                    column_describe(old).text, column_describe(new).text);
    }
    return true;
}

static bool match_option(bool same, const char *option, struct error *error)
{
    return same ? true : FAIL(error, STATUS_REFUSED, "%s differs", option);
}

bool feature_schema_match(const struct feature_schema *saved, const struct feature_schema *fresh,
                          struct error *error)
{
    if (feature_schema_has_inputs(saved) != feature_schema_has_inputs(fresh)) {
        return FAIL(error, STATUS_REFUSED, "the model is from a file %s, and built in %s",
                    feature_schema_has_inputs(saved) ? "there" : "here",
                    feature_schema_has_inputs(saved) ? "here" : "there");
    }
    TRY(inputs_match(&saved->inputs, &fresh->inputs, error));
    for (size_t i = 0; i < saved->columns.count; i++) {
        TRY(match_column(saved, fresh, saved->columns.items[i].name, error));
    }
    for (size_t i = 0; i < fresh->columns.count; i++) {
        TRY(match_column(saved, fresh, fresh->columns.items[i].name, error));
    }
    const char *label_option = label_rule_difference(&saved->label, &fresh->label);
    TRY(match_option(!label_option, label_option, error));
    bool same_missing = saved->missing.count == fresh->missing.count;
    for (size_t i = 0; same_missing && i < saved->missing.count; i++) {
        same_missing = span_is(span_of(saved->missing.items[i]), fresh->missing.items[i]);
    }
    TRY(match_option(same_missing, "--missing", error));
    TRY(match_option(!*saved->multi_separator || !*fresh->multi_separator ||
                         strcmp(saved->multi_separator, fresh->multi_separator) == 0,
                     "--multi-separator", error));
    TRY(match_option(saved->means == fresh->means, "--pooling", error));
    return match_option(saved->slots[0] == fresh->slots[0], "--features", error);
}
