#include "common/checkpoint/seek_points.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct kept_seek_point {
    struct seek_point seek_point;
    uint64_t serial; /* counts the slice's seek points, which come at about equal distances */
};

/* One slice's, oldest first. */
struct seek_point_trail {
    struct kept_seek_point *items;
    size_t count;
    size_t capacity;
};

bool seek_point_format(const struct seek_point *seek_point, struct chars *text, struct error *error)
{
    uint64_t numbers[SEEK_POINT_NUMBERS];
    memcpy(numbers, seek_point, sizeof numbers);
    for (size_t i = 0; i < SEEK_POINT_NUMBERS; i++) {
        char digits[24];
        text_format(digits, sizeof digits, "%" PRIu64 "%c", numbers[i],
                    i + 1 < SEEK_POINT_NUMBERS ? '\t' : '\n');
        TRY(ARRAY_APPEND(text, digits, strlen(digits), error));
    }
    return true;
}

bool seek_point_parse(struct seek_point *seek_point, struct span line, struct error *error)
{
    uint64_t numbers[SEEK_POINT_NUMBERS];
    for (size_t i = 0; i < SEEK_POINT_NUMBERS; i++) {
        struct span digits;
        if (!span_split(&line, '\t', &digits) || !span_to_unsigned(digits, &numbers[i])) {
            return FAIL(error, STATUS_INVALID, "a seek point is damaged");
        }
    }
    memcpy(seek_point, numbers, sizeof numbers);
    return true;
}

void seek_point_history_close(struct seek_point_history *history)
{
    for (size_t i = 0; i < history->slices.count; i++) {
        free(history->slices.items[i].items);
    }
    free(history->slices.items);
    *history = (struct seek_point_history){0};
}

static bool is_before(const struct seek_point *seek_point, const struct seek_point *other)
{
    return seek_point->epoch < other->epoch ||
           (seek_point->epoch == other->epoch && seek_point->window < other->window);
}

/* Drops the seek point that leaves the smallest gap for its age. So what a resume reads again is a
 * small share of what was read between the checkpoint's cut and its end. */
static void thin(struct seek_point_trail *trail)
{
    struct kept_seek_point *kept = trail->items;
    uint64_t newest = kept[trail->count - 1].serial;
    size_t dropped = 1;
    double least = INFINITY;
    for (size_t i = 1; i + 1 < trail->count; i++) {
        double gap = (double)(kept[i + 1].serial - kept[i - 1].serial) /
                     (double)(newest - kept[i - 1].serial);
        if (gap < least) {
            least = gap;
            dropped = i;
        }
    }
    trail->count--;
    memmove(kept + dropped, kept + dropped + 1, (trail->count - dropped) * sizeof *kept);
}

bool seek_point_history_add(struct seek_point_history *history, const struct seek_point *seek_point,
                            struct error *error)
{
    if (seek_point->slice >= SLICES_MAX) {
        return FAIL(error, STATUS_INVALID, "a seek point is of slice %" PRIu64 "; the limit is %d",
                    seek_point->slice, SLICES_MAX - 1);
    }
    while (history->slices.count <= seek_point->slice) {
        TRY(ARRAY_PUSH(&history->slices, (struct seek_point_trail){0}, error));
    }
    struct seek_point_trail *trail = &history->slices.items[seek_point->slice];
    while (trail->count > 0 && !is_before(&trail->items[trail->count - 1].seek_point, seek_point)) {
        trail->count--;
    }
    struct kept_seek_point kept = {
        *seek_point, trail->count > 0 ? trail->items[trail->count - 1].serial + 1 : 0};
    TRY(ARRAY_PUSH(trail, kept, error));
    if (trail->count > SEEK_POINTS_KEPT) {
        thin(trail);
    }
    return true;
}

const struct seek_point *seek_point_history_find(const struct seek_point_history *history,
                                                 uint64_t slice, struct data_offset offset)
{
    size_t count = slice < history->slices.count ? history->slices.items[slice].count : 0;
    while (count > 0) {
        const struct seek_point *seek_point =
            &history->slices.items[slice].items[--count].seek_point;
        if (seek_point->epoch == offset.epoch && seek_point->round <= offset.round) {
            return seek_point;
        }
    }
    return NULL;
}
