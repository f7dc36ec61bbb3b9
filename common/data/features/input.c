#include "common/data/features/input.h"

#include <string.h>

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
