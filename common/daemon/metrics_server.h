/* Serves the gauges at /metrics, and /healthz, on a thread of libmicrohttpd's. */
#pragma once

#include "common/base/address.h"
#include "common/base/array.h"

struct metrics_server;

/* What to serve in place of the gauges, unless it is zeroed. */
struct metrics_source {
    bool (*append)(void *context, struct chars *text, struct error *error);
    void *context;
};

struct metrics_server *metrics_server_create(const char *address, struct metrics_source source,
                                             struct error *error);
void metrics_server_destroy(struct metrics_server *server);

/* Its listening socket. */
int metrics_server_listener(const struct metrics_server *server);

/* /healthz fails once this has not been called for 10 s. */
void metrics_server_keep_alive(struct metrics_server *server);
