#include "common/checkpoint/bookmarks.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct kept_bookmark {
    struct bookmark bookmark;
    uint64_t serial; /* counts the slice's bookmarks, which come at about equal distances */
};

/* One slice's, oldest first. */
struct bookmark_trail {
    struct kept_bookmark *items;
    size_t count;
    size_t capacity;
};

bool bookmark_format(const struct bookmark *bookmark, struct chars *text, struct error *error)
{
    uint64_t numbers[BOOKMARK_NUMBERS];
    memcpy(numbers, bookmark, sizeof numbers);
    for (size_t i = 0; i < BOOKMARK_NUMBERS; i++) {
        char digits[24];
        text_format(digits, sizeof digits, "%" PRIu64 "%c", numbers[i],
                    i + 1 < BOOKMARK_NUMBERS ? '\t' : '\n');
        TRY(ARRAY_APPEND(text, digits, strlen(digits), error));
    }
    return true;
}

bool bookmark_parse(struct bookmark *bookmark, struct span line, struct error *error)
{
    uint64_t numbers[BOOKMARK_NUMBERS];
    for (size_t i = 0; i < BOOKMARK_NUMBERS; i++) {
        struct span digits;
        if (!span_split(&line, '\t', &digits) || !span_to_unsigned(digits, &numbers[i])) {
            return FAIL(error, STATUS_INVALID, "a bookmark is damaged");
        }
    }
    memcpy(bookmark, numbers, sizeof numbers);
    return true;
}

void bookmark_history_close(struct bookmark_history *history)
{
    for (size_t i = 0; i < history->slices.count; i++) {
        free(history->slices.items[i].items);
    }
    free(history->slices.items);
    *history = (struct bookmark_history){0};
}

static bool is_before(const struct bookmark *bookmark, const struct bookmark *other)
{
    return bookmark->epoch < other->epoch ||
           (bookmark->epoch == other->epoch && bookmark->window < other->window);
}

/* Drops the bookmark that leaves the smallest gap for its age. So what a resume reads again is a
 * small share of what was read between the checkpoint's cut and its end. */
static void thin(struct bookmark_trail *trail)
{
    struct kept_bookmark *kept = trail->items;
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

bool bookmark_history_add(struct bookmark_history *history, const struct bookmark *bookmark,
                          struct error *error)
{
    if (bookmark->slice >= SLICES_MAX) {
        return FAIL(error, STATUS_INVALID, "a bookmark is of slice %" PRIu64 "; the limit is %d",
                    bookmark->slice, SLICES_MAX - 1);
    }
    while (history->slices.count <= bookmark->slice) {
        TRY(ARRAY_PUSH(&history->slices, (struct bookmark_trail){0}, error));
    }
    struct bookmark_trail *trail = &history->slices.items[bookmark->slice];
    while (trail->count > 0 && !is_before(&trail->items[trail->count - 1].bookmark, bookmark)) {
        trail->count--;
    }
    struct kept_bookmark kept = {*bookmark,
                                 trail->count > 0 ? trail->items[trail->count - 1].serial + 1 : 0};
    TRY(ARRAY_PUSH(trail, kept, error));
    if (trail->count > BOOKMARKS_KEPT) {
        thin(trail);
    }
    return true;
}

const struct bookmark *bookmark_history_find(const struct bookmark_history *history, uint64_t slice,
                                             struct data_offset offset)
{
    size_t count = slice < history->slices.count ? history->slices.items[slice].count : 0;
    while (count > 0) {
        const struct bookmark *bookmark = &history->slices.items[slice].items[--count].bookmark;
        if (bookmark->epoch == offset.epoch && bookmark->round <= offset.round) {
            return bookmark;
        }
    }
    return NULL;
}
