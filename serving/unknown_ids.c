#include "serving/unknown_ids.h"

#include "common/data/formats/cell.h"

enum {
    NAMED_COLUMNS_MAX = 8 /* in a warning */
};

/* Tables that read one group are updated together, so the first stands for them all. */
static bool add_column(struct unknown_ids *counts, const struct model *model,
                       struct column_ids column, struct error *error)
{
    const struct indexes *groups = &model->graph.table_groups;
    while (column.table < groups->count && groups->items[column.table] != column.group) {
        column.table++;
    }
    if (column.table == groups->count) {
        return true;
    }
    column.knows_missing =
        counts->known.count(counts->known.context, column.table, &column.missing_key, 1) > 0;
    return ARRAY_PUSH(&counts->columns, column, error);
}

/* Buckets and times are left out: their ids are not spelt by the data. */
bool unknown_ids_init(struct unknown_ids *counts, const struct model *model,
                      struct known_keys known, struct error *error)
{
    const struct feature_schema *features = model->features;
    *counts = (struct unknown_ids){.known = known};
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        struct column_ids ids = {column->name, .group = features->groups_apart ? column->slot : 0,
                                 .slot = features->groups_apart ? 0 : column->slot,
                                 .missing_key = column->missing_key};
        TRY(column->role != ROLE_CATEGORY || add_column(counts, model, ids, error));
    }
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input *input = &features->inputs.list.items[i];
        bool is_spelt =
            input->type == INPUT_CATEGORY || input->type == INPUT_CROSS || input_lists_ids(input);
        struct column_ids ids = {input->name, .group = input->group, .slot = input->place,
                                 .missing_key =
                                     category_key(features->layout.bindings[i].seed, span_of(""))};
        TRY(!is_spelt || input->unused || add_column(counts, model, ids, error));
    }
    return true;
}

void unknown_ids_close(struct unknown_ids *counts)
{
    free(counts->columns.items);
}

static void look_up_run(const struct known_keys *known, struct column_ids *column,
                        const uint64_t *keys, size_t count)
{
    column->values += count;
    column->unknown += count - known->count(known->context, column->table, keys, count);
}

static void count_column(const struct unknown_ids *counts, struct column_ids *column,
                         const struct batch *batch)
{
    const struct id_group *group = &batch->groups[column->group];
    uint64_t run[UNKNOWN_IDS_RUN_MAX];
    size_t count = 0;
    for (size_t e = 0; e < batch->examples; e++) {
        if (counts->stops_at_known && column->unknown < column->values) {
            return;
        }
        size_t cell = e * group->slots + column->slot;
        for (size_t i = id_group_cell(group, cell); i < id_group_cell(group, cell + 1); i++) {
            bool is_missing = group->keys.items[i] == column->missing_key;
            column->missing += is_missing;
            run[count] = group->keys.items[i];
            count += !is_missing;
            if (count == COUNT_OF(run)) {
                look_up_run(&counts->known, column, run, count);
                count = 0;
            }
        }
    }
    look_up_run(&counts->known, column, run, count);
}

void unknown_ids_add_batch(struct unknown_ids *counts, const struct batch *batch)
{
    for (size_t c = 0; batch->examples > 0 && c < counts->columns.count; c++) {
        count_column(counts, &counts->columns.items[c], batch);
    }
}

/* A key that JSON Lines lack, say, and that training always had. */
static bool is_always_missing(const struct column_ids *column)
{
    return column->values == 0 && column->missing > 0 && !column->knows_missing;
}

/* Lists the columns that `is_odd` picks, and says whether there are any. */
static bool list_columns(const struct unknown_ids *unknown,
                         bool (*is_odd)(const struct column_ids *),
                         char list[ERROR_MESSAGE_BYTES / 2])
{
    size_t count = 0;
    *list = '\0';
    for (size_t i = 0; i < unknown->columns.count; i++) {
        const struct column_ids *column = &unknown->columns.items[i];
        if (is_odd(column) && count++ < NAMED_COLUMNS_MAX) {
            text_append(list, ERROR_MESSAGE_BYTES / 2, "%s%s", *list ? ", " : "", column->name);
        }
    }
    if (count > NAMED_COLUMNS_MAX) {
        text_append(list, ERROR_MESSAGE_BYTES / 2, " and %zu more", count - NAMED_COLUMNS_MAX);
    }
    text_make_printable(list);
    return count > 0;
}

struct id_warnings unknown_ids_warnings(const struct unknown_ids *counts)
{
    struct id_warnings warnings = {"", ""};
    char list[ERROR_MESSAGE_BYTES / 2];
    if (list_columns(counts, column_ids_are_all_unknown, list)) {
        text_format(warnings.unknown, sizeof warnings.unknown,
                    "every value of %s is unknown to the model; check that the input spells its "
                    "values, and orders its columns, as the training data did",
                    list);
    }
    if (list_columns(counts, is_always_missing, list)) {
        text_format(warnings.missing, sizeof warnings.missing,
                    "every value of %s is missing, and the model knows no missing value there",
                    list);
    }
    return warnings;
}
