/* What the gRPC and the HTTP server share: the model, a bounded queue of requests, the threads that
 * score them, and the metrics. Any thread may call. */
#pragma once

#include <stdatomic.h>

#include "serving/server/serving_metrics.h"

enum {
    QUEUE_REQUESTS_MAX = 1024,
    QUEUE_BYTES_MAX = 8 * REQUEST_BYTES_MAX,
};

struct inference_service;

/* `live` and `model_name` outlive it. */
struct inference_service *inference_service_create(struct live_model *live, const char *model_name,
                                                   size_t threads, struct error *error);

/* From now on it is not ready, and takes no new request. Those that it has taken are still scored.
 */
void inference_service_drain(struct inference_service *service);

/* Every request that it has taken is done. */
bool inference_service_is_idle(struct inference_service *service);

/* Waits for the requests that it has taken. Nothing may submit any more. */
void inference_service_destroy(struct inference_service *service);

/* A request on its way. The transport owns it, and keeps it and all that `request` points at until
 * `done` has been called. */
struct inference_job {
    struct inference_request request;
    size_t bytes; /* that it holds while it waits */
    /* Optional. A scoring thread calls it first, to fill in `request`, so that a large body does
     * not hold up the transport's other clients. */
    bool (*read)(struct inference_job *job, struct error *error);
    /* Called once, on a scoring thread, with `reply` or else `error` filled in. */
    void (*done)(struct inference_job *job, bool succeeded);
    struct inference_reply reply;
    struct error error;

    atomic_bool is_abandoned; /* the transport sets it if the client goes; it is then not scored */
    double began_s;    /* optional: when its headers came. Draining spares it if that was before. */
    double received_s; /* by clock_seconds(); the latency counts from then */
    struct inference_job *next; /* private */
};

/* Fails at once with STATUS_UNAVAILABLE if the queue is full or the server is draining; `done` is
 * then not called. It counts the request, and its failure, in the metrics. */
bool inference_service_submit(struct inference_service *service, struct inference_job *job,
                              struct error *error);

/* For the metrics: a request that a transport refused before it could be submitted. */
void inference_service_count_refusal(struct inference_service *service, enum status status);

/* Likewise, one that never arrived whole. */
void inference_service_count_incomplete(struct inference_service *service);

/* It has a model, and is not draining. */
bool inference_service_is_ready(struct inference_service *service);

/* Fails with STATUS_NO_SERVICE for another model's name, or a version that is not the one being
 * served; and with STATUS_UNAVAILABLE while there is no model. `version` may be empty. */
bool inference_service_check_model(struct inference_service *service, struct span name,
                                   struct span version, struct error *error);

/* The same, and lists the model's tensors as model_metadata_list() does. */
bool inference_service_describe(struct inference_service *service, struct span name,
                                struct span version, struct model_metadata *metadata,
                                uint64_t *served_version, struct error *error);

struct serving_metrics inference_service_measure(struct inference_service *service);

/* Appends the metrics in Prometheus's text format. */
bool inference_service_write_metrics(struct inference_service *service, struct chars *text,
                                     struct error *error);
