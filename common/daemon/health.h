/* How a daemon shows itself to those who watch it: to systemd, and on --metrics-listen. The main
 * thread alone calls. */
#pragma once

#include "common/cluster/member.h"
#include "common/settings/reporting.h"

struct health {
    struct metrics_server *server; /* or NULL */
    bool trains;
    uint64_t updated_ms; /* 0 until the daemon is ready */
    double examples;     /* as of then */
};

/* `place` counts the job's pservers and then its trainers. */
bool health_init(struct health *health, const struct reporting_settings *reporting, size_t pservers,
                 uint64_t place, struct error *error);
void health_close(struct health *health);

/* Call it at every tick once the daemon is ready. `member` is NULL for a trainer that works alone.
 */
void health_tick(struct health *health, struct member *member);
