#include "common/data/formats/column_names.h"

#include "common/data/formats/folder_columns.h"

/* pandas gives its row numbers no name, and calls them this once it has read them back. */
bool column_name_is_blank(struct span name)
{
    return name.length == 0 || (name.length > 9 && memcmp(name.bytes, "Unnamed: ", 9) == 0);
}

bool column_names_add(const struct strings *names, struct feature_schema *features,
                      struct error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        struct span name = span_of(names->items[i]);
        TRY(column_name_is_blank(name) || feature_schema_add(features, name, error));
    }
    return true;
}

/* `there` says which of the schema's columns the file has. */
static bool check_inputs(const struct dialect *dialect, const bool *there,
                         const struct strings *names, struct error *error)
{
    const struct feature_schema *features = dialect->features;
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input *input = &features->inputs.list.items[i];
        for (size_t c = 0; dialect_reads_input(dialect, input) && c < input->columns.count; c++) {
            if (!there[features->layout.bindings[i].columns[c]]) {
                input_report_absent(input, input->columns.items[c], names, error);
                return false;
            }
        }
    }
    return true;
}

static bool check_roles(struct dialect *dialect, const bool *there, struct error *error)
{
    const struct feature_schema *features = dialect->features;
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        if (!there[i] && column->is_kept) {
            return FAIL(error, STATUS_INVALID, "it has no column %s for --keep or --by",
                        column->name);
        }
        if (there[i] || (column->role == ROLE_LABEL && feature_schema_has_inputs(features))) {
            continue;
        }
        if (column->role == ROLE_WEIGHT && dialect->purpose == FOR_TESTING &&
            !features->label.counts_clicks) {
            dialect->lacks_weights = true;
        } else if (dialect_reads_role(dialect, column)) {
            return FAIL(error, STATUS_INVALID, "it has no column %s", column->name);
        }
    }
    return true;
}

bool column_names_map(const struct strings *names, bool unlabelled, struct dialect *dialect,
                      struct error *error)
{
    const struct feature_schema *features = dialect->features;
    bool there[COLUMNS_MAX] = {false};
    for (size_t i = 0; i < names->count; i++) {
        const struct column *column = feature_schema_find(features, span_of(names->items[i]));
        if (column && column->role == ROLE_LABEL && unlabelled) {
            continue;
        }
        if (column && column->role != ROLE_IGNORED && there[column - features->columns.items]) {
            return FAIL(error, STATUS_INVALID, "it has two columns called %s", column->name);
        }
        if (column) {
            there[column - features->columns.items] = true;
        }
        TRY(ARRAY_PUSH(&dialect->cells, dialect_reads(dialect, column) ? column : NULL, error));
    }
    TRY(!features->format->is_table || folder_columns_learn(dialect, there, error));
    TRY(check_inputs(dialect, there, names, error));
    return check_roles(dialect, there, error);
}
