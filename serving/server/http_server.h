/* The Open Inference Protocol over HTTP, and /metrics, on one thread of its own. */
#pragma once

#include "common/rpc/credentials.h"
#include "serving/server/inference_service.h"

struct http_server;

/* Listens on those of the addresses that this host has. The credentials and the service outlive
 * it. */
struct http_server *http_server_create(const struct resolution *addresses,
                                       const struct credentials *credentials,
                                       struct inference_service *service, struct error *error);

/* Stops listening, and waits until the requests that have begun are answered, or for so long. */
void http_server_drain(struct http_server *server, uint64_t timeout_ms);

/* Waits for the service to finish the jobs that it has from this server. Takes NULL. */
void http_server_destroy(struct http_server *server);
