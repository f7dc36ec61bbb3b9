/* What the coordinator's rules ask about its seats. */
#pragma once

#include "common/base/text.h"
#include "pserver/coordinator.h"

static inline bool is_trainers(const struct coordinator *coordinator, const struct seat *seat)
{
    return seat >= coordinator->trainers && seat < coordinator->trainers + TRAINERS_MAX;
}

/* Seats are numbered servers first. There is at least one trainer, even before any has come. */
static inline size_t seat_count(const struct coordinator *coordinator)
{
    return coordinator->server_count + MAX(coordinator->trainer_count, 1);
}

static inline const struct seat *seat_at(const struct coordinator *coordinator, size_t i)
{
    size_t servers = coordinator->server_count;
    return i < servers ? &coordinator->servers[i] : &coordinator->trainers[i - servers];
}

struct seat_name {
    char text[32];
};

static inline struct seat_name name_of(const struct coordinator *coordinator,
                                       const struct seat *seat)
{
    bool server = !is_trainers(coordinator, seat);
    struct seat_name name;
    text_format(name.text, sizeof name.text, "%s %td", server ? "pserver" : "trainer",
                seat - (server ? coordinator->servers : coordinator->trainers));
    return name;
}

/* Outside sync mode the ledger has all that a trainer's successor needs, once the job has started.
 */
static inline bool outlives(const struct coordinator *coordinator, const struct seat *seat)
{
    return coordinator->keeps_ledger && coordinator->started && is_trainers(coordinator, seat);
}

/* Whether the job cannot end without this member. */
static inline bool is_needed(const struct coordinator *coordinator, const struct seat *seat)
{
    return !seat->trained || seat == coordinator->trainers;
}
