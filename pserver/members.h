/* What the coordinator's rules ask about its members. */
#pragma once

#include "common/base/text.h"
#include "pserver/coordinator.h"

static inline bool is_trainer(const struct coordinator *coordinator,
                              const struct member_record *member)
{
    return member >= coordinator->trainers && member < coordinator->trainers + TRAINERS_MAX;
}

/* Members are numbered servers first. There is at least one trainer, even before any has come. */
static inline size_t member_count(const struct coordinator *coordinator)
{
    return coordinator->server_count + MAX(coordinator->trainer_count, 1);
}

static inline const struct member_record *member_at(const struct coordinator *coordinator, size_t i)
{
    size_t servers = coordinator->server_count;
    return i < servers ? &coordinator->servers[i] : &coordinator->trainers[i - servers];
}

struct member_name {
    char text[32];
};

static inline struct member_name name_of(const struct coordinator *coordinator,
                                         const struct member_record *member)
{
    bool server = !is_trainer(coordinator, member);
    struct member_name name;
    text_format(name.text, sizeof name.text, "%s %td", server ? "pserver" : "trainer",
                member - (server ? coordinator->servers : coordinator->trainers));
    return name;
}

static inline uint32_t rank_count(const struct coordinator *coordinator)
{
    return coordinator->ranking.number ? coordinator->ranking.ranks : coordinator->trainer_count;
}

static inline const struct member_record *trainer_of_rank(const struct coordinator *coordinator,
                                                          uint32_t rank)
{
    return &coordinator->trainers[coordinator->ranking.trainer_of[rank]];
}

static inline const struct member_record *chief_of(const struct coordinator *coordinator)
{
    return trainer_of_rank(coordinator, 0);
}

/* A pserver's rank and assignment stay 0, so it always has a part. */
static inline bool has_part(const struct member_record *member)
{
    return member->rank != NO_RANK && !member->lost;
}

/* Whether the member has a part, and has taken it up. Any other's heartbeats show only that it is
 * alive. */
static inline bool is_at_work(const struct coordinator *coordinator,
                              const struct member_record *member)
{
    return !is_trainer(coordinator, member) ||
           (has_part(member) && member->assignment == coordinator->ranking.number);
}

/* Since when it has been silent, or awaited. */
static inline uint64_t silent_since_ms(const struct coordinator *coordinator,
                                       const struct member_record *member)
{
    return member->incarnation ? member->heard_ms : coordinator->last_arrival_ms;
}

/* Whether the pservers hold the job's weights. */
static inline bool has_weights(const struct coordinator *coordinator)
{
    return coordinator->started || coordinator->ranking.hands_over;
}

static inline uint64_t lease_ms(const struct coordinator *coordinator)
{
    return MIN(coordinator->timeout_ms / 2, LEASE_MS_MAX);
}

/* Whether the job can go on with a new process in this member's place. Outside sync mode the job's
 * progress has all that a trainer's successor needs, once the job has started. */
static inline bool is_replaceable(const struct coordinator *coordinator,
                                  const struct member_record *member)
{
    return coordinator->tracks_progress && coordinator->started &&
           is_trainer(coordinator, member) && has_part(member);
}

/* Whether the job cannot end without this member. */
static inline bool is_needed(const struct coordinator *coordinator,
                             const struct member_record *member)
{
    return member->rank != NO_RANK && (!member->trained || member == chief_of(coordinator));
}
