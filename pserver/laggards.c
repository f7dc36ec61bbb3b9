#include "pserver/laggards.h"

#include "common/store/shard.h"
#include "pserver/seats.h"

enum {
    NAMED_MAX = 6
};

static void add_laggard(struct laggards *laggards, struct seat_name name, const char *state,
                        uint64_t since_ms)
{
    if (laggards->count < NAMED_MAX) {
        text_append(laggards->text, sizeof laggards->text, "%s%s (%s)", laggards->count ? ", " : "",
                    name.text, state);
    }
    laggards->count++;
    laggards->since_ms = MIN(laggards->since_ms, since_ms);
}

struct laggards laggards_find(const struct coordinator *coordinator, struct stall stall,
                              uint64_t now_ms)
{
    uint64_t late_ms = MIN(LATE_MS, coordinator->timeout_ms);
    struct laggards laggards = {.since_ms = now_ms};
    for (size_t i = 0; i < seat_count(coordinator); i++) {
        const struct seat *seat = seat_at(coordinator, i);
        uint64_t since_ms = seat->incarnation ? seat->heard_ms : coordinator->last_arrival_ms;
        if (now_ms >= since_ms + late_ms && is_needed(coordinator, seat)) {
            laggards.dead |=
                !seat->holder && (!outlives(coordinator, seat) || seat == coordinator->trainers);
            const char *lost = seat->holder ? "not answering" : "disconnected";
            add_laggard(&laggards, name_of(coordinator, seat),
                        seat->incarnation ? lost : "not started", since_ms);
        } else if (seat->loading && coordinator->gathered &&
                   now_ms >= coordinator->last_arrival_ms + late_ms) {
            /* That takes as long as it takes; the loader's own waits have deadlines. */
            add_laggard(&laggards, name_of(coordinator, seat), "reading its first data or weights",
                        now_ms);
        }
    }
    if (laggards.count > NAMED_MAX) {
        text_append(laggards.text, sizeof laggards.text, " and %zu more",
                    laggards.count - NAMED_MAX);
    }
    if (laggards.count > 0 || !stall.stalled || now_ms < stall.since_ms + late_ms) {
        return laggards;
    }
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        struct range owned =
            shard_range((struct shard){t, coordinator->trainer_count}, stall.slices);
        if (owned.begin <= stall.slice && stall.slice < owned.end) {
            add_laggard(&laggards, name_of(coordinator, &coordinator->trainers[t]),
                        "its gradient has not come", stall.since_ms);
        }
    }
    return laggards;
}
