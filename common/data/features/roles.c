#include "common/data/features/roles.h"

#include <string.h>

#include "common/data/features/column_lists.h"
#include "common/data/formats/column_names.h"
#include "common/data/formats/header.h"

/* What an option does to each column that it names. */
struct role_choice {
    const char *option;
    enum role role;
    bool may_be_late;         /* its columns, in any format that allows that */
    enum transform transform; /* of a number */
    bool declares;            /* a category */
    bool splits;
};

static bool give_role(struct column *column, enum role role, const char *option,
                      struct error *error)
{
    if (column->role == ROLE_LABEL || column->role == ROLE_WEIGHT) {
        return FAIL(error, STATUS_INVALID, "%s names %s, which is the %s", option, column->name,
                    ROLE_NAMES[column->role]);
    }
    column->role = role;
    return true;
}

static bool choose_one(struct feature_schema *features, const char *option, const char *name,
                       enum role role, struct error *error)
{
    struct column *column = column_require(features, option, span_trim(span_of(name)), error);
    return column && give_role(column, role, option, error);
}

static bool is_listed(const struct feature_schema *features, const char *option,
                      const struct column *column)
{
    bool listed = false;
    for (struct span list = column_list_of(option), name; column_list_next(&list, &name);) {
        listed |= column_find_named(features, name) == column;
    }
    return listed;
}

static bool choose_label(struct feature_schema *features, const struct column_settings *settings,
                         bool needed, struct error *error)
{
    if (settings->label) {
        return choose_one(features, "--label", settings->label, ROLE_LABEL, error);
    }
    struct column *chosen = NULL;
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        if (!header_is_usual_label(span_of(column->name)) || column->needs_name ||
            (column->is_folder && chosen) || is_listed(features, settings->ignore, column)) {
            continue;
        }
        if (chosen) {
            return FAIL(error, STATUS_INVALID, "%s or %s could be the label; name it with --label",
                        chosen->name, column->name);
        }
        chosen = column;
    }
    if (!chosen && needed) {
        return column_fail_listing(features, "name its label with --label", error);
    }
    return !chosen || give_role(chosen, ROLE_LABEL, "--label", error);
}

static bool choose_weight(struct feature_schema *features, const struct column_settings *settings,
                          struct error *error)
{
    const char *name = settings->trials ? settings->trials : settings->weight;
    return !name || choose_one(features, settings->trials ? "--trials" : "--weight", name,
                               ROLE_WEIGHT, error);
}

static bool has_typed_header(const struct feature_schema *features)
{
    for (size_t i = 0; i < features->columns.count; i++) {
        struct span name = span_of(features->columns.items[i].name);
        TRY(features->columns.items[i].is_folder || header_take_type(&name) != HEADER_UNTYPED);
    }
    return features->format->is_table && features->reading >= READING_2;
}

static void take_header_types(struct feature_schema *features)
{
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        enum header_type type =
            header_take_type(&(struct span){column->name, strlen(column->name)});
        if (column->role != ROLE_CATEGORY || type == HEADER_UNTYPED) {
            continue;
        }
        column->role = type == HEADER_FLOAT || type == HEADER_FLOATS ? ROLE_NUMBER : ROLE_CATEGORY;
        column->multi |= type == HEADER_TOKENS;
        column->is_declared = true;
        if (type == HEADER_TOKENS && !*features->multi_separator) {
            features->multi_separator[0] = ' ';
        }
    }
}

/* Takes any ":TRANSFORM" off the name. */
static enum transform take_transform(struct span *name, enum transform otherwise)
{
    const char *colon = memrchr(name->bytes, ':', name->length);
    if (!colon) {
        return otherwise;
    }
    size_t length = (size_t)(colon - name->bytes);
    int found =
        cell_find_word((struct span){colon + 1, name->length - length - 1}, TRANSFORM_NAMES);
    name->length = found < 0 ? name->length : length;
    return found < 0 ? otherwise : (enum transform)found;
}

static bool apply_choice(struct column *column, struct role_choice choice, struct error *error)
{
    if (choice.splits && column->role == ROLE_NUMBER) {
        return FAIL(error, STATUS_INVALID,
                    "--multi needs a category, and %s is a number column; --dense alone reads a "
                    "cell of several numbers",
                    column->name);
    }
    TRY(give_role(column, choice.role, choice.option, error));
    column->transform = choice.role == ROLE_NUMBER ? choice.transform : column->transform;
    column->is_declared |= choice.declares;
    column->multi |= choice.splits;
    return true;
}

/* Marks the columns in `chosen`, by position. */
static bool select_list(struct feature_schema *features, struct span name,
                        struct role_choice choice, bool *chosen, struct error *error)
{
    const struct format *format = features->format;
    bool may_add = format == &FORMAT_JSON_LINES ||
                   (choice.may_be_late && (format->takes_others || format == &FORMAT_SLOT));
    struct indexes found = {0};
    bool ok = column_select(features, choice.option, name, may_add, &found, error);
    for (size_t i = 0; ok && i < found.count; i++) {
        struct column *column = &features->columns.items[found.items[i]];
        ok = chosen || apply_choice(column, choice, error);
        if (chosen) {
            chosen[found.items[i]] = true;
        }
    }
    free(found.items);
    return ok;
}

static bool choose_list(struct feature_schema *features, const char *names,
                        struct role_choice choice, struct error *error)
{
    for (struct span list = column_list_of(names), name; column_list_next(&list, &name);) {
        struct role_choice own = choice;
        own.transform =
            choice.role == ROLE_NUMBER ? take_transform(&name, choice.transform) : choice.transform;
        if (choice.role != ROLE_IGNORED || !column_name_is_blank(name)) {
            TRY(select_list(features, name, own, NULL, error));
        }
    }
    return true;
}

static bool choose_numbers(struct feature_schema *features, const struct column_settings *settings,
                           struct error *error)
{
    int chosen = cell_find_word(column_list_of(settings->dense_transform), TRANSFORM_NAMES);
    enum transform usual = chosen < 0 ? features->format->transform : (enum transform)chosen;
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        column->transform = usual;
        if (settings->dense && features->format->is_table && column->role == ROLE_NUMBER) {
            column->role = ROLE_CATEGORY;
        }
    }
    if (has_typed_header(features)) {
        take_header_types(features);
    }
    return choose_list(features, settings->dense,
                       (struct role_choice){"--dense", ROLE_NUMBER, .transform = usual}, error);
}

/* --categorical takes a column back from a pattern in --dense, but not from its own name there. */
static bool choose_categories(struct feature_schema *features,
                              const struct column_settings *settings, struct error *error)
{
    for (size_t i = 0; settings->categorical && i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        if (is_listed(features, settings->dense, column) &&
            is_listed(features, settings->categorical, column)) {
            return FAIL(error, STATUS_INVALID,
                        "column %s is in both --categorical and --dense; choose one", column->name);
        }
    }
    TRY(choose_list(features, settings->categorical,
                    (struct role_choice){"--categorical", ROLE_CATEGORY, .declares = true}, error));
    if (settings->multi && !*features->multi_separator && !features->format->is_table) {
        return FAIL(error, STATUS_INVALID, "--multi needs a --multi-separator");
    }
    return choose_list(features, settings->multi,
                       (struct role_choice){"--multi", ROLE_CATEGORY, .splits = true}, error);
}

static bool leave_out(struct feature_schema *features, const struct column_settings *settings,
                      struct error *error)
{
    bool listed[COLUMNS_MAX] = {false};
    for (struct span list = column_list_of(settings->features), name;
         column_list_next(&list, &name);) {
        TRY(select_list(features, name, (struct role_choice){"--features", .may_be_late = true},
                        listed, error));
    }
    features->closed = settings->features != NULL;
    for (size_t i = 0; features->closed && i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        if (listed[i] && column->needs_name && column->role == ROLE_IGNORED) {
            column->role = ROLE_CATEGORY;
        } else if (!listed[i] && (column->role == ROLE_CATEGORY || column->role == ROLE_NUMBER)) {
            column->role = ROLE_IGNORED;
        }
    }
    return choose_list(features, settings->ignore,
                       (struct role_choice){"--ignore", ROLE_IGNORED, .may_be_late = true}, error);
}

/* Until the statistics are gathered, standardising changes nothing. */
bool roles_settle_widths(struct feature_schema *features, struct error *error)
{
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        bool is_number = column->role == ROLE_NUMBER;
        column->width = is_number ? column->width : 1;
        column->statistics.count = 0;
        if (is_number && column->transform == TRANSFORM_BUCKET && column->width > 1) {
            return FAIL(error, STATUS_INVALID,
                        "column %s holds several numbers, so it cannot have buckets", column->name);
        }
        for (size_t j = 0;
             is_number && column->transform == TRANSFORM_STANDARDIZE && j < column->width; j++) {
            TRY(ARRAY_APPEND(&column->statistics, ((double[]){0, 1}), 2, error));
        }
    }
    return true;
}

static void report_absent(const struct feature_schema *features, const struct input *input,
                          const char *column, struct error *error)
{
    char *names[COLUMNS_MAX];
    for (size_t i = 0; i < features->columns.count; i++) {
        names[i] = features->columns.items[i].name;
    }
    input_report_absent(input, column, &(struct strings){names, features->columns.count, 0}, error);
    if (features->format == &FORMAT_CSV && features->names.count == 0) {
        text_append(error->message, sizeof error->message,
                    " (if it has no header, give --columns)");
    }
}

/* The columns that may be absent are added, so that every input has its own. */
static bool find_columns(struct feature_schema *features, struct input *input, bool needs_label,
                         struct error *error)
{
    for (size_t c = 0; c < input->columns.count; c++) {
        struct span name = span_of(input->columns.items[c]);
        if (feature_schema_find(features, name)) {
            continue;
        }
        input->unused |= input_is_label(input) && !needs_label;
        if (!input->unused) {
            report_absent(features, input, name.bytes, error);
            return false;
        }
        TRY(feature_schema_add(features, name, error));
    }
    return true;
}

static bool assign_inputs(struct feature_schema *features, const struct column_settings *settings,
                          bool needs_label, struct error *error)
{
    bool uses_separator = false;
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        struct input *input = &features->inputs.list.items[i];
        TRY(find_columns(features, input, needs_label, error));
        uses_separator |= input_lists_ids(input) && !*input->separator;
    }
    if (!uses_separator) {
        features->multi_separator[0] = '\0';
    }
    return choose_weight(features, settings, error);
}

static const char *idle_option(const struct column_settings *settings)
{
    if (settings->label || settings->weight) {
        return settings->label ? "--label" : "--weight";
    }
    if (settings->trials) {
        return "--trials";
    }
    return settings->dense ? "--dense" : NULL;
}

bool roles_assign(struct feature_schema *features, const struct column_settings *settings,
                  bool needs_label, struct error *error)
{
    TRY(label_rule_init(&features->label, settings, error));
    if (feature_schema_has_inputs(features)) {
        return assign_inputs(features, settings, needs_label, error);
    }
    const struct format *format = features->format;
    if (idle_option(settings) && !format->names_label) {
        return FAIL(error, STATUS_INVALID, "%s does not apply to the %s format",
                    idle_option(settings), format->name);
    }
    features->means = strcmp(settings->pooling, "mean") == 0;
    if (format->names_label) {
        TRY(choose_label(features, settings, needs_label, error));
    }
    TRY(choose_weight(features, settings, error));
    TRY(choose_numbers(features, settings, error));
    TRY(choose_categories(features, settings, error));
    TRY(leave_out(features, settings, error));
    return roles_settle_widths(features, error);
}
