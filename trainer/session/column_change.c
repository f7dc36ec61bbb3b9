#include "trainer/session/column_change.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "common/data/features/feature_schema_json.h"

static bool is_input(const struct column *column)
{
    return column->role == ROLE_CATEGORY || column->role == ROLE_NUMBER;
}

/* The other schema's column of that name and kind, or NULL. */
static const struct column *twin_of(const struct column *column, const struct feature_schema *other)
{
    const struct column *twin = feature_schema_find(other, span_of(column->name));
    return twin && strcmp(column_describe(twin).text, column_describe(column).text) == 0 ? twin
                                                                                         : NULL;
}

static bool check_change(const struct feature_schema *features, const struct feature_schema *saved,
                         const struct model *model, struct error *error)
{
    bool pairs_ids =
        (saved->slots[0] == 1 && saved->ragged) != (features->slots[0] == 1 && features->ragged);
    if (features->groups_apart || (pairs_ids && strstr(model->settings->name, "fm"))) {
        return FAIL(error, STATUS_REFUSED, "the %s model cannot change these columns",
                    model->settings->name);
    }
    if (rule_decays_lazily(&model->schema.sparse_rule)) {
        return FAIL(error, STATUS_REFUSED, "--change-columns cannot go with --l2-rows all and sgd");
    }
    if (features->means != saved->means) {
        return FAIL(error, STATUS_REFUSED, "--pooling differs");
    }
    return true;
}

/* These change what the weights mean, and not their shapes. */
static void warn_of_other_meanings(const struct feature_schema *features,
                                   const struct feature_schema *saved)
{
    const struct column *label = feature_schema_find_role(features, ROLE_LABEL);
    if (label && !twin_of(label, saved)) {
        log_warning("the label is now %s, which the model was not trained to predict", label->name);
    }
    if (strcmp(features->label.positive, saved->label.positive) != 0) {
        log_warning("--positive was \"%s\", and is now \"%s\"", saved->label.positive,
                    features->label.positive);
    } else if (label_rule_difference(&features->label, &saved->label)) {
        log_warning("%s has changed", label_rule_difference(&features->label, &saved->label));
    }
    if (*saved->multi_separator && strcmp(features->multi_separator, saved->multi_separator) != 0) {
        log_warning("--multi-separator was \"%s\", and is now \"%s\"", saved->multi_separator,
                    features->multi_separator);
    }
}

bool column_change_merge(struct feature_schema *features, const struct feature_schema *saved,
                         const struct model *model, struct error *error)
{
    bool ok = check_change(features, saved, model, error);
    features->changes = saved->changes + 1;
    features->reading = saved->reading;
    warn_of_other_meanings(features, saved);
    for (size_t i = 0; ok && i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        const struct column *twin = twin_of(column, saved);
        if (twin) {
            column_set_added(column, twin->added);
            column->statistics.count = 0;
            ok = ARRAY_APPEND(&column->statistics, twin->statistics.items, twin->statistics.count,
                              error);
        } else if (is_input(column)) {
            column_set_added(column, features->changes);
            log_info("adding the column %s: %s", column->name, column_describe(column).text);
        }
    }
    for (size_t i = 0; ok && i < saved->columns.count; i++) {
        if (is_input(&saved->columns.items[i]) && !twin_of(&saved->columns.items[i], features)) {
            log_info("dropping the column %s", saved->columns.items[i].name);
        }
    }
    return ok;
}

/* Adds `count` places, from `first` on; or as many dropped ones, if that is negative. */
static bool add_run(struct places *places, int64_t first, int64_t count, struct error *error)
{
    bool ok = true;
    for (int64_t i = 0; ok && i < count; i++) {
        ok = ARRAY_PUSH(places, (int32_t)(first < 0 ? -1 : first + i), error);
    }
    return ok;
}

/* The new place of each saved slot and number. One more slot follows, for dlrm's last vector. */
static bool map_columns(struct places *slots, struct places *numbers,
                        const struct feature_schema *features, const struct feature_schema *saved,
                        struct error *error)
{
    TRY(add_run(slots, -1, (int64_t)saved->slots[0], error));
    TRY(ARRAY_PUSH(slots, (int32_t)features->slots[0], error));
    TRY(add_run(numbers, -1, (int64_t)saved->numbers, error));
    if (saved->other_slot < saved->slots[0] && features->other_slot < features->slots[0]) {
        slots->items[saved->other_slot] = (int32_t)features->other_slot;
    }
    for (size_t i = 0; i < saved->columns.count; i++) {
        const struct column *column = &saved->columns.items[i];
        const struct column *twin = is_input(column) ? twin_of(column, features) : NULL;
        if (twin && column_has_slot(column)) {
            slots->items[column->slot] = (int32_t)twin->slot;
        }
        for (uint32_t j = 0; twin && !column_has_slot(column) && j < column->width; j++) {
            numbers->items[column->number + j] = (int32_t)(twin->number + j);
        }
    }
    return true;
}

static bool map_pairs(struct places *pairs, const struct places *slots, int64_t dim,
                      struct error *error)
{
    bool ok = add_run(pairs, 0, dim, error);
    for (size_t a = 1; ok && a < slots->count; a++) {
        for (size_t b = 0; ok && b < a; b++) {
            int64_t high = slots->items[a];
            int64_t low = slots->items[b];
            ok = add_run(pairs, high < 0 || low < 0 ? -1 : dim + high * (high - 1) / 2 + low, 1,
                         error);
        }
    }
    return ok;
}

static bool map_embedded(struct reshapes *reshapes, const struct places *slots,
                         const struct model *model, struct error *error)
{
    const struct places *numbers = &reshapes->places[AXIS_NUMBERS];
    struct places *embedded = &reshapes->places[AXIS_EMBEDDED];
    int64_t dim = (int64_t)model->settings->dim;
    uint32_t rows_width = (uint32_t)(model->features->slots[0] * model->settings->dim);
    bool ok = true;
    for (size_t s = 0; ok && s + 1 < slots->count; s++) {
        ok = add_run(embedded, slots->items[s] * dim, dim, error);
    }
    for (size_t n = 0; ok && n < numbers->count; n++) {
        ok = add_run(embedded, numbers->items[n] < 0 ? -1 : (int64_t)rows_width + numbers->items[n],
                     1, error);
    }
    for (uint32_t n = 0; ok && n < model->features->numbers; n++) {
        bool kept = false;
        for (size_t old = 0; old < numbers->count; old++) {
            kept |= numbers->items[old] == (int32_t)n;
        }
        ok = kept || (ARRAY_PUSH(&reshapes->zeros[AXIS_NUMBERS], n, error) &&
                      ARRAY_PUSH(&reshapes->zeros[AXIS_EMBEDDED], rows_width + n, error));
    }
    return ok;
}

bool reshapes_init(struct reshapes *reshapes, const struct model *model,
                   const struct feature_schema *saved, struct error *error)
{
    size_t tensor_count = model->schema.tensor_count;
    reshapes->messages = allocate(tensor_count, sizeof(Sounder__Reshape), error);
    reshapes->list = allocate(tensor_count, sizeof(Sounder__Reshape *), error);
    TRY(reshapes->messages && reshapes->list);
    struct places slots = {0};
    bool ok =
        map_columns(&slots, &reshapes->places[AXIS_NUMBERS], model->features, saved, error) &&
        map_embedded(reshapes, &slots, model, error) &&
        (strcmp(model->settings->name, "dlrm") != 0 ||
         map_pairs(&reshapes->places[AXIS_PAIRS], &slots, (int64_t)model->settings->dim, error));
    free(slots.items);
    for (size_t t = 0; t < tensor_count; t++) {
        Sounder__Reshape *message = reshapes->list[t] = &reshapes->messages[t];
        struct tensor_axes axes = model->graph.tensor_axes.items[t];
        sounder__reshape__init(message);
        message->rows = reshapes->places[axes.rows].items;
        message->n_rows = reshapes->places[axes.rows].count;
        message->columns = reshapes->places[axes.columns].items;
        message->n_columns = reshapes->places[axes.columns].count;
        message->zero_columns = reshapes->zeros[axes.columns].items;
        message->n_zero_columns = reshapes->zeros[axes.columns].count;
    }
    return ok;
}

void reshapes_close(struct reshapes *reshapes)
{
    for (size_t axis = 0; axis < COUNT_OF(reshapes->places); axis++) {
        free(reshapes->places[axis].items);
        free(reshapes->zeros[axis].items);
    }
    free(reshapes->messages);
    free(reshapes->list);
}
