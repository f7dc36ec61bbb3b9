/* One HTTP request from its headers to its reply: libmicrohttpd's callbacks. They run on the
 * server's thread. */
#pragma once

#include <microhttpd.h>

#include "common/base/thread.h"
#include "common/rpc/credentials.h"
#include "serving/server/http_clients.h"
#include "serving/server/inference_service.h"

struct exchange;

/* What the exchanges of one server share. It is each callback's `context`. */
struct http_exchanges {
    const struct credentials *credentials;
    struct inference_service *service;
    struct http_clients clients;
    size_t scoring;   /* exchanges that have been submitted, and not yet resumed */
    bool is_closing;  /* each reply ends its connection */
    bool is_stopping; /* nothing more is submitted */
    uint64_t next_warning_ms;

    /* A scoring thread adds to `scored`, and then to the eventfd that wakes the server's thread. */
    struct monitor monitor;
    struct exchange *scored;
    int wake_fd;
};

void http_exchange_on_connection(void *context, struct MHD_Connection *connection, void **state,
                                 enum MHD_ConnectionNotificationCode event);

enum MHD_Result http_exchange_on_request(void *context, struct MHD_Connection *connection,
                                         const char *path, const char *method, const char *version,
                                         const char *upload, size_t *upload_bytes, void **state);

void http_exchange_on_end(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode cause);

/* Lets the connections go on whose requests have been scored. */
void http_exchange_resume_scored(struct http_exchanges *shared);
