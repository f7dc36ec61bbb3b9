/* The Open Inference Protocol over gRPC, and gRPC's standard health check. One thread calls these,
 * after rpc_init(). */
#pragma once

#include "common/rpc/credentials.h"
#include "serving/server/inference_service.h"

struct grpc_service;

/* A call is cancelled if it is not over `call_timeout_ms` after it began. `credentials` and
 * `service` outlive it. */
struct grpc_service *grpc_service_create(const struct resolution *addresses,
                                         const struct credentials *credentials,
                                         struct inference_service *service,
                                         uint64_t call_timeout_ms, struct error *error);

/* Call it every so often. */
void grpc_service_tick(struct grpc_service *server);

/* Takes no more calls, and waits for those that are open. */
void grpc_service_drain(struct grpc_service *server, uint64_t timeout_ms);
void grpc_service_destroy(struct grpc_service *server);
