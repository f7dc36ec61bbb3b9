#include "pserver/stragglers.h"

#include "common/store/shard.h"
#include "pserver/members.h"

enum {
    NAMED_MAX = 6
};

static void add_straggler(struct stragglers *stragglers, struct member_name name, const char *state,
                          uint64_t since_ms)
{
    if (stragglers->count < NAMED_MAX) {
        text_append(stragglers->text, sizeof stragglers->text, "%s%s (%s)",
                    stragglers->count ? ", " : "", name.text, state);
    }
    stragglers->count++;
    stragglers->since_ms = MIN(stragglers->since_ms, since_ms);
}

static void add_blocked(struct stragglers *stragglers, const struct coordinator *coordinator,
                        const struct member_record *member, uint64_t since_ms)
{
    char blocked[BLOCKED_IN_BYTES + 16];
    text_format(blocked, sizeof blocked, "blocked in %s", member->blocked_in);
    add_straggler(stragglers, name_of(coordinator, member), blocked, since_ms);
}

/* Names the member that holds up the job, and then any that is blocked on a file, which is the
 * likely cause. A blocked member keeps its own deadline. */
static void add_with_causes(struct stragglers *stragglers, const struct coordinator *coordinator,
                            const struct member_record *late, const char *state, uint64_t since_ms)
{
    if (!*late->blocked_in) {
        add_straggler(stragglers, name_of(coordinator, late), state, since_ms);
    }
    for (size_t i = 0; i < member_count(coordinator); i++) {
        const struct member_record *member = member_at(coordinator, i);
        if (*member->blocked_in && (member->holder || member == late)) {
            add_blocked(stragglers, coordinator, member, since_ms);
        }
    }
}

/* Whether it is the trainer that --max-staleness makes the others wait for. */
static bool holds_others_back(const struct coordinator *coordinator,
                              const struct member_record *member)
{
    const struct job_progress *progress = &coordinator->job_progress;
    return progress->bounded && member->holder && is_trainer(coordinator, member) &&
           member->rank == progress->slowest[0].trainer;
}

struct stragglers stragglers_find(const struct coordinator *coordinator, struct stall stall,
                                  uint64_t now_ms)
{
    uint64_t late_ms = MIN(LATE_MS, coordinator->timeout_ms);
    struct stragglers stragglers = {.since_ms = now_ms};
    size_t silent_trainers = 0;
    size_t blocked_trainers = 0;
    for (size_t i = 0; i < member_count(coordinator); i++) {
        const struct member_record *member = member_at(coordinator, i);
        uint64_t since_ms = silent_since_ms(coordinator, member);
        if (now_ms >= since_ms + late_ms && is_needed(coordinator, member)) {
            bool trains = is_trainer(coordinator, member);
            bool saves_without =
                trains && coordinator->tracks_progress && member != chief_of(coordinator);
            stragglers.dead |= !member->holder && !saves_without;
            silent_trainers += trains;
            const char *lost = member->holder ? "not answering" : "disconnected";
            add_straggler(&stragglers, name_of(coordinator, member),
                          member->incarnation ? lost : "not started", since_ms);
        } else if (member->loading && coordinator->all_joined &&
                   now_ms >= coordinator->last_arrival_ms + late_ms) {
            /* That takes as long as it takes; the loader's own waits have deadlines. */
            add_with_causes(&stragglers, coordinator, member, "reading its first data or weights",
                            now_ms);
        } else if (*member->blocked_in && holds_others_back(coordinator, member)) {
            /* Its own deadline names the file, where theirs would only say that it is behind. */
            add_blocked(&stragglers, coordinator, member, now_ms);
            blocked_trainers++;
        }
    }
    stragglers.are_trainers =
        silent_trainers > 0 && silent_trainers + blocked_trainers == stragglers.count;
    if (stragglers.count > NAMED_MAX) {
        text_append(stragglers.text, sizeof stragglers.text, " and %zu more",
                    stragglers.count - NAMED_MAX);
    }
    if (stragglers.count > 0 || !stall.stalled || now_ms < stall.since_ms + late_ms) {
        return stragglers;
    }
    for (uint32_t rank = 0; rank < rank_count(coordinator); rank++) {
        struct range owned =
            shard_range((struct shard){rank, rank_count(coordinator)}, stall.slices);
        if (owned.begin <= stall.slice && stall.slice < owned.end) {
            /* It may be waiting for another member's save, seek or evaluation. The round holds up
             * every trainer, so nothing but such work goes on for long. */
            add_with_causes(&stragglers, coordinator, trainer_of_rank(coordinator, rank),
                            "its gradient has not come",
                            MAX(stall.since_ms, coordinator->io_progress_ms));
        }
    }
    return stragglers;
}
