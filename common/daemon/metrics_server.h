/* Serves the gauges at /metrics, and /healthz, on a thread of libmicrohttpd's. */
#pragma once

#include "common/base/address.h"

struct metrics_server;

struct metrics_server *metrics_server_create(const char *address, struct error *error);
void metrics_server_destroy(struct metrics_server *server);

/* /healthz fails once this has not been called for 10 s. */
void metrics_server_keep_alive(struct metrics_server *server);
