#include "common/data/features/roles.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/unicode.h"
#include "common/data/formats/dialect.h"
#include "common/data/formats/header.h"

enum {
    LISTED_MAX = 12
};

static bool fail_listing_columns(const struct feature_schema *features, const char *fault,
                                 struct error *error)
{
    char list[ERROR_MESSAGE_BYTES / 2] = "";
    for (size_t i = 0; i < MIN(features->columns.count, LISTED_MAX); i++) {
        text_append(list, sizeof list, "%s%s", i ? ", " : "", features->columns.items[i].name);
    }
    return FAIL(error, STATUS_INVALID, "%s; its columns are %s%s%s", fault, list,
                features->columns.count > LISTED_MAX ? ", ..." : "",
                features->format->is_table && features->names.count == 0
                    ? " (if it has no header, give --columns)"
                    : "");
}

static struct column *find(const struct feature_schema *features, const char *option,
                           struct span name, struct error *error)
{
    struct column *column = feature_schema_find(features, name);
    if (!column) {
        char fault[ERROR_MESSAGE_BYTES / 4];
        text_format(fault, sizeof fault, "it has no column %s for %s", span_quote(name).text,
                    option);
        fail_listing_columns(features, fault, error);
    }
    return column;
}

/* In some formats a column may first appear after the lines that inference saw. */
static struct column *find_or_add(struct feature_schema *features, const char *option,
                                  struct span name, struct error *error)
{
    bool open = features->format->takes_others || features->format == &FORMAT_SLOT;
    if (open && !feature_schema_find(features, name)) {
        log_warning("%s names %s, which is not in the first lines", option, span_quote(name).text);
    }
    return open ? feature_schema_add(features, name, error) : find(features, option, name, error);
}

static bool next_name(struct span *list, struct span *name)
{
    while (span_split(list, ',', name)) {
        *name = span_trim(*name);
        if (name->length > 0) {
            return true;
        }
    }
    return false;
}

static struct span list_of(const char *option)
{
    return option ? span_of(option) : (struct span){0};
}

/* `column` is NULL after a failure to find it. */
static bool give_role(struct column *column, enum role role, const char *option,
                      struct error *error)
{
    TRY(column);
    if (column->role == ROLE_LABEL || column->role == ROLE_WEIGHT) {
        return FAIL(error, STATUS_INVALID, "%s names %s, which is the %s", option, column->name,
                    ROLE_NAMES[column->role]);
    }
    column->role = role;
    return true;
}

static bool is_listed(const struct feature_schema *features, const char *option,
                      const struct column *column)
{
    bool listed = false;
    for (struct span list = list_of(option), name; next_name(&list, &name);) {
        listed |= feature_schema_find(features, name) == column;
    }
    return listed;
}

static bool choose_label(struct feature_schema *features, const struct column_settings *settings,
                         bool needed, struct error *error)
{
    if (settings->label) {
        return give_role(find(features, "--label", span_trim(span_of(settings->label)), error),
                         ROLE_LABEL, "--label", error);
    }
    struct column *chosen = NULL;
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        if (!header_is_usual_label(span_of(column->name)) ||
            is_listed(features, settings->ignore, column)) {
            continue;
        }
        if (chosen) {
            return FAIL(error, STATUS_INVALID, "%s or %s could be the label; name it with --label",
                        chosen->name, column->name);
        }
        chosen = column;
    }
    if (!chosen && needed) {
        return fail_listing_columns(features, "name its label with --label", error);
    }
    return !chosen || give_role(chosen, ROLE_LABEL, "--label", error);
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

static bool choose_numbers(struct feature_schema *features, const struct column_settings *settings,
                           struct error *error)
{
    int chosen = cell_find_word(list_of(settings->dense_transform), TRANSFORM_NAMES);
    enum transform usual = chosen < 0 ? features->format->transform : (enum transform)chosen;
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        column->transform = usual;
        if (settings->dense && features->format->is_table && column->role == ROLE_NUMBER) {
            column->role = ROLE_CATEGORY;
        }
    }
    for (struct span list = list_of(settings->dense), name; next_name(&list, &name);) {
        enum transform transform = take_transform(&name, usual);
        struct column *column = find(features, "--dense", name, error);
        TRY(give_role(column, ROLE_NUMBER, "--dense", error));
        column->transform = transform;
    }
    return true;
}

static bool take_separator(struct feature_schema *features, const char *separator, const char *user,
                           struct error *error)
{
    if (!separator || strlen(separator) >= sizeof features->multi_separator) {
        return FAIL(error, STATUS_INVALID, "%s needs a --multi-separator of up to %zu bytes", user,
                    sizeof features->multi_separator - 1);
    }
    text_format(features->multi_separator, sizeof features->multi_separator, "%s", separator);
    return true;
}

static bool choose_multi(struct feature_schema *features, const struct column_settings *settings,
                         struct error *error)
{
    TRY(!settings->multi || take_separator(features, settings->multi_separator, "--multi", error));
    for (struct span list = list_of(settings->multi), name; next_name(&list, &name);) {
        struct column *column = find(features, "--multi", name, error);
        TRY(column);
        if (column->role != ROLE_CATEGORY) {
            return FAIL(error, STATUS_INVALID, "--multi needs a category, and %s is a %s column",
                        column->name, ROLE_NAMES[column->role]);
        }
        column->multi = true;
    }
    return true;
}

static bool leave_out(struct feature_schema *features, const struct column_settings *settings,
                      struct error *error)
{
    bool listed[COLUMNS_MAX] = {false};
    for (struct span list = list_of(settings->features), name; next_name(&list, &name);) {
        const struct column *column = find_or_add(features, "--features", name, error);
        TRY(column);
        listed[column - features->columns.items] = true;
    }
    features->closed = settings->features != NULL;
    for (size_t i = 0; features->closed && i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        if (!listed[i] && (column->role == ROLE_CATEGORY || column->role == ROLE_NUMBER)) {
            column->role = ROLE_IGNORED;
        }
    }
    for (struct span list = list_of(settings->ignore), name; next_name(&list, &name);) {
        struct column *column = find_or_add(features, "--ignore", name, error);
        TRY(give_role(column, ROLE_IGNORED, "--ignore", error));
    }
    return true;
}

/* Until the statistics are gathered, standardising changes nothing. */
static bool settle_widths(struct feature_schema *features, struct error *error)
{
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        bool is_number = column->role == ROLE_NUMBER;
        column->width = is_number ? column->width : 1;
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

static bool take_positive(struct feature_schema *features, const struct column_settings *settings,
                          struct error *error)
{
    struct span positive = cell_without_zero_fraction(
        span_trim(span_of(settings->positive ? settings->positive : "")), '.');
    if (!text_normalize(positive, true, features->positive, sizeof features->positive)) {
        return FAIL(error, STATUS_INVALID, "--positive is too long, or not UTF-8");
    }
    return true;
}

static bool choose_weight(struct feature_schema *features, const struct column_settings *settings,
                          struct error *error)
{
    return !settings->weight ||
           give_role(find(features, "--weight", span_trim(span_of(settings->weight)), error),
                     ROLE_WEIGHT, "--weight", error);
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
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        struct input *input = &features->inputs.list.items[i];
        TRY(find_columns(features, input, needs_label, error));
        if (input_lists_ids(input) && !*input->separator && settings->multi_separator) {
            TRY(take_separator(features, settings->multi_separator, input->name, error));
        }
    }
    return choose_weight(features, settings, error);
}

bool roles_assign(struct feature_schema *features, const struct column_settings *settings,
                  bool needs_label, struct error *error)
{
    TRY(take_positive(features, settings, error));
    if (feature_schema_has_inputs(features)) {
        return assign_inputs(features, settings, needs_label, error);
    }
    const struct format *format = features->format;
    const char *idle = settings->dense ? "--dense" : NULL;
    idle = settings->weight ? "--weight" : idle;
    idle = settings->label ? "--label" : idle;
    if (idle && !format->names_label) {
        return FAIL(error, STATUS_INVALID, "%s does not apply to the %s format", idle,
                    format->name);
    }
    features->means = strcmp(settings->pooling, "mean") == 0;
    if (format->names_label) {
        TRY(choose_label(features, settings, needs_label, error));
    }
    TRY(choose_weight(features, settings, error));
    TRY(choose_numbers(features, settings, error));
    TRY(choose_multi(features, settings, error));
    TRY(leave_out(features, settings, error));
    return settle_widths(features, error);
}
