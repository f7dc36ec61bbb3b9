#include "common/data/features/input.h"

#include <string.h>

#include "common/base/unicode.h"

const char *const INPUT_TYPE_NAMES[] = {"category", "list",   "sequence", "cross",
                                        "number",   "bucket", "vector",   "time",
                                        "label",    "target", NULL};
const char *const TIME_PART_NAMES[] = {"hour", "weekday", "hour_of_week", NULL};

static size_t folded_distance(const char *a, const char *b)
{
    char folded[2][4 * NAME_BYTES];
    bool fits = text_normalize(span_of(a), true, folded[0], sizeof folded[0]) &&
                text_normalize(span_of(b), true, folded[1], sizeof folded[1]);
    return fits ? text_distance(folded[0], folded[1]) : text_distance(a, b);
}

void input_report_absent(const struct input *input, const char *column, const struct strings *names,
                         struct error *error)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < names->count; i++) {
        size_t distance = folded_distance(column, names->items[i]);
        if (distance < least && *names->items[i]) {
            nearest = names->items[i];
            least = distance;
        }
    }
    error_set(error, STATUS_INVALID, "it has no column %s for the %s %s",
              span_quote(span_of(column)).text, input_is_label(input) ? "head" : "feature",
              input->name);
    if (nearest) {
        text_append(error->message, sizeof error->message, "; the nearest is %s",
                    span_quote(span_of(nearest)).text);
    }
}

void inputs_close(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->list.count; i++) {
        strings_close(&inputs->list.items[i].columns);
        free(inputs->list.items[i].statistics.items);
    }
    free(inputs->list.items);
    free(inputs->slots.items);
    *inputs = (struct inputs){0};
}

static bool read_alike(const struct input *a, const struct input *b)
{
    TRY(strcmp(a->name, b->name) == 0 && a->type == b->type);
    TRY(strcmp(a->table, b->table) == 0 && strcmp(a->separator, b->separator) == 0);
    TRY(a->means == b->means && a->weighted == b->weighted && a->length == b->length);
    TRY(a->transform == b->transform && a->buckets == b->buckets && a->part == b->part);
    TRY(a->group == b->group && a->place == b->place && a->as_long_as == b->as_long_as);
    TRY(a->columns.count == b->columns.count);
    for (size_t i = 0; i < a->columns.count; i++) {
        TRY(strcmp(a->columns.items[i], b->columns.items[i]) == 0);
    }
    if (a->type == INPUT_BUCKET && a->buckets == 0) {
        TRY(a->statistics.count == b->statistics.count);
        for (size_t i = 0; i < a->statistics.count; i++) {
            TRY(a->statistics.items[i] == b->statistics.items[i]);
        }
    }
    return true;
}

bool inputs_match(const struct inputs *saved, const struct inputs *fresh, struct error *error)
{
    for (size_t i = 0; i < MAX(saved->list.count, fresh->list.count); i++) {
        const struct input *old = i < saved->list.count ? &saved->list.items[i] : NULL;
        const struct input *new = i < fresh->list.count ? &fresh->list.items[i] : NULL;
        if (!old || !new || !read_alike(old, new)) {
            return FAIL(error, STATUS_REFUSED, "the model files differ in %s",
                        (i < fresh->list.count ? fresh : saved)->list.items[i].name);
        }
    }
    bool same = saved->numbers == fresh->numbers && saved->labels == fresh->labels &&
                saved->slots.count == fresh->slots.count;
    for (size_t g = 0; same && g < saved->slots.count; g++) {
        same = saved->slots.items[g] == fresh->slots.items[g];
    }
    return same ? true : FAIL(error, STATUS_REFUSED, "the model files differ in their tables");
}
