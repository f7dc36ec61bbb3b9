#include "cli/grid_axes.h"

#include <string.h>

#include "cli/job_variant.h"
#include "common/options/value.h"

static const struct {
    const char *list;
    const char *option;
    const char *abbreviation;
} USUAL_AXES[GRID_USUAL_AXES] = {
    {"grid-bsz", "batch-size", "bsz"}, {"grid-epoch", "epochs", "epoch"}, {"grid-lr", "lr", "lr"}};

static bool add_value(struct grid_axis *axis, struct span value, struct error *error)
{
    TRY(strings_add(&axis->values, value.bytes, value.length, error));
    struct job job = {0};
    const char *text = axis->values.items[axis->values.count - 1];
    bool ok = value_parse(axis->option, *text ? text : NULL, &job, error);
    value_close(axis->option, &job);
    return ok;
}

/* Commas part the values, except within brackets. "[]" stands for the option's default. */
static bool add_values(struct grid_axis *axis, const char *list, struct error *error)
{
    while (*(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ",");
        struct span value = span_trim((struct span){list, length});
        if (*list == '[') {
            length = 1;
            for (size_t depth = 1; depth > 0; length++) {
                if (!list[length]) {
                    return FAIL(error, STATUS_INVALID, "a [ is never closed");
                }
                depth += list[length] == '[';
                depth -= list[length] == ']';
            }
            value = (struct span){list + 1, length - 2};
            if (!strchr(", ", list[length])) {
                return FAIL(error, STATUS_INVALID, "a comma must follow a ]");
            }
        }
        TRY(add_value(axis, value, error));
        list += length;
    }
    return true;
}

/* `text` is NAME=A,B. */
static bool add_axis(struct grid_axes *axes, const char *text, struct error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals) {
        return FAIL(error, STATUS_INVALID, "write it as NAME=A,B, such as dim=4,8");
    }
    text += strspn(text, "-");
    struct span name = span_trim((struct span){text, (size_t)(equals - text)});
    const struct option *option = option_find(name);
    if (!option) {
        return FAIL(error, STATUS_INVALID, "there is no such option (nearest: %s)",
                    option_nearest(name)->name);
    }
    if (option->flag_only || job_variant_drops(option)) {
        return FAIL(error, STATUS_INVALID, "--%s is not an option of a single point", option->name);
    }
    struct grid_axis *axis = axes->items;
    while (axis < axes->items + axes->count && axis->option != option) {
        axis++;
    }
    if (axis == axes->items + GRID_AXES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d options to vary", GRID_AXES_MAX);
    }
    if (axis == axes->items + axes->count) {
        axes->items[axes->count++] = (struct grid_axis){option, option->name, {0}};
    }
    if (axis->values.count > 0) {
        return FAIL(error, STATUS_INVALID, "the grid already varies --%s", option->name);
    }
    TRY(add_values(axis, equals + 1, error));
    if (axis->values.count == 0) {
        return FAIL(error, STATUS_INVALID, "it lists no value");
    }
    return true;
}

bool grid_axes_read(struct grid_axes *axes, const struct options *options, struct error *error)
{
    *axes = (struct grid_axes){0};
    for (size_t a = 0; a < GRID_USUAL_AXES; a++) {
        struct grid_axis *axis = &axes->items[axes->count++];
        axis->option = option_named(USUAL_AXES[a].option);
        axis->abbreviation = USUAL_AXES[a].abbreviation;
        const char *list = options_given_text(options, option_named(USUAL_AXES[a].list));
        if (list && !add_values(axis, list, error)) {
            return FAIL_WITHIN(error, "--%s", USUAL_AXES[a].list);
        }
    }
    const struct strings *given = &options->job.tool.grid;
    for (size_t i = 0; i < given->count; i++) {
        if (!add_axis(axes, given->items[i], error)) {
            return FAIL_WITHIN(error, "--grid %s", span_quote(span_of(given->items[i])).text);
        }
    }
    return true;
}

void grid_axes_close(struct grid_axes *axes)
{
    for (size_t a = 0; a < axes->count; a++) {
        strings_close(&axes->items[a].values);
    }
}
