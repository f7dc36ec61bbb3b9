#include "common/cluster/staleness_control.h"

#include <assert.h>

#include "common/base/array.h"

uint64_t staleness_window(uint64_t batches)
{
    return 1 + batches / BATCHES_PER_WIDENING;
}

void staleness_control_reset(struct staleness_control *control, uint32_t trainer, uint64_t first)
{
    assert(trainer < control->trainers);
    control->permits[trainer] = (struct permits){
        .wanted = first, .granted = first, .returned = first, .seen = first, .batches = 1};
}

static void note_returns(struct staleness_control *control, struct permits *permits, bool paused,
                         uint64_t now_ms)
{
    if (permits->returned > permits->seen && permits->granted > permits->seen) {
        uint64_t took_ms = now_ms - permits->since_ms;
        control->usual_ms = control->usual_ms ? (7 * control->usual_ms + took_ms) / 8 : took_ms;
    }
    if (permits->returned > permits->seen || paused) {
        permits->since_ms = now_ms;
    }
    permits->seen = permits->returned;
}

static uint64_t count_in_flight(const struct staleness_control *control,
                                const struct permits *permits, uint64_t now_ms)
{
    uint64_t lifetime_ms = MAX(PERMIT_MS_MIN, PERMIT_USUAL_TIMES * control->usual_ms);
    if (permits->absent || permits->granted <= permits->returned ||
        now_ms >= permits->since_ms + lifetime_ms) {
        return 0;
    }
    return (permits->granted - permits->returned - 1) / permits->batches + 1;
}

static struct permits *next_in_line(struct staleness_control *control)
{
    struct permits *next = NULL;
    for (uint32_t t = 0; t < control->trainers; t++) {
        struct permits *permits = &control->permits[t];
        bool waits = !permits->absent && permits->wanted > MAX(permits->granted, permits->returned);
        if (waits && (!next || permits->granted < next->granted)) {
            next = permits;
        }
    }
    return next;
}

void staleness_control_grant(struct staleness_control *control, bool paused, uint64_t now_ms)
{
    uint64_t in_flight = 0;
    for (uint32_t t = 0; t < control->trainers; t++) {
        note_returns(control, &control->permits[t], paused, now_ms);
        in_flight += count_in_flight(control, &control->permits[t], now_ms);
    }
    while (!paused && in_flight < control->window) {
        struct permits *permits = next_in_line(control);
        if (!permits) {
            break;
        }
        in_flight -= count_in_flight(control, permits, now_ms);
        permits->granted = MAX(permits->granted, permits->returned) + permits->batches;
        permits->since_ms = now_ms;
        in_flight += count_in_flight(control, permits, now_ms);
    }
}
