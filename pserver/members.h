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

/* Whether the job can go on with a new process in this member's place. Outside sync mode the job's
 * progress has all that a trainer's successor needs, once the job has started. */
static inline bool is_replaceable(const struct coordinator *coordinator,
                                  const struct member_record *member)
{
    return coordinator->tracks_progress && coordinator->started && is_trainer(coordinator, member);
}

/* Whether the job cannot end without this member. */
static inline bool is_needed(const struct coordinator *coordinator,
                             const struct member_record *member)
{
    return !member->trained || member == coordinator->trainers;
}
