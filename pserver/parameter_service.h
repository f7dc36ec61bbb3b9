/* The Parameters service: one shard of the model, behind the barrier. */
#pragma once

#include "common/cluster/member.h"
#include "common/rpc/server.h"
#include "common/settings/saving.h"
#include "pserver/coordinator.h"
#include "pserver/coordinator_service.h"
#include "pserver/spool.h"

struct parameter_service;

/* `coordinator` is NULL except on pserver 0. A declaration under a memory limit limits `pool`. */
struct parameter_service *parameter_service_create(const struct cluster_settings *cluster,
                                                   const struct saving_settings *saving,
                                                   struct coordinator_service *coordinator,
                                                   struct spool_pool *pool, struct error *error);
void parameter_service_destroy(struct parameter_service *service);

/* From then on, members of this one's generation are served. It outlives the service's streams. */
void parameter_service_join(struct parameter_service *service, struct member *member);

struct rpc_service parameter_service_hooks(struct parameter_service *service);

/* Any thread may call it. It does not wait for an update in progress. */
struct stall parameter_service_stall(struct parameter_service *service);

/* Sets the gauges of the tables. Likewise. */
void parameter_service_measure(struct parameter_service *service);
