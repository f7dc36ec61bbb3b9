/* The Coordinator service of pserver 0: it connects coordinator.h's rules to streams and the clock.
 */
#pragma once

#include "common/base/event_loop.h"
#include "common/rpc/server.h"
#include "pserver/coordinator.h"

struct coordinator_service;

/* `loop` is poked whenever a member leaves. */
struct coordinator_service *coordinator_service_create(const struct cluster_settings *cluster,
                                                       uint64_t generation, struct event_loop *loop,
                                                       struct error *error);
void coordinator_service_destroy(struct coordinator_service *service);

struct rpc_service coordinator_service_hooks(struct coordinator_service *service);
struct rpc_service coordinator_service_status_hooks(struct coordinator_service *service);

/* Keeps the deadlines. Returns whether the coordinator's process may exit. */
bool coordinator_service_tick(struct coordinator_service *service, struct stall stall);

/* For a trainer's report that came with a push. Any thread may call it. */
bool coordinator_service_take_report(struct coordinator_service *service,
                                     const Sounder__Tally *report, struct error *error);
