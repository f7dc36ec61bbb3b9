/* What a server counts, and Prometheus's text for it. */
#pragma once

#include "serving/server/inference.h"

/* How a request for scores ended. */
enum request_outcome {
    REQUEST_SCORED,
    REQUEST_INVALID,
    REQUEST_TOO_LARGE,
    REQUEST_NOT_FOUND,
    REQUEST_DENIED,
    REQUEST_NOT_READY,
    REQUEST_OVERLOADED,
    REQUEST_ABANDONED,  /* its client left, or its deadline passed, while it waited */
    REQUEST_INCOMPLETE, /* it never arrived whole */
    REQUEST_INTERNAL,
    REQUEST_OUTCOMES,
};

enum request_outcome request_outcome_of(enum status status);

enum {
    LATENCY_BUCKETS = 16
};

struct request_counts {
    uint64_t outcomes[REQUEST_OUTCOMES];
    uint64_t examples;
    uint64_t latencies[LATENCY_BUCKETS]; /* of the scored requests; not cumulative */
    double latency_sum_s;
};

void request_counts_add_scored(struct request_counts *counts, size_t examples, double latency_s);

/* The server at one moment. */
struct serving_metrics {
    struct request_counts counts;
    size_t queued_requests;
    size_t queued_bytes;
    bool is_ready;
    bool has_model; /* and so the next three */
    uint64_t version;
    uint64_t step;
    uint64_t time;
    struct live_status updates;
};

bool serving_metrics_write(const struct serving_metrics *metrics, struct id_counters *ids,
                           struct chars *text, struct error *error);
