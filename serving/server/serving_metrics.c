#include "serving/server/serving_metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <uv.h>

static const double BUCKET_BOUNDS_S[LATENCY_BUCKETS] = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
    0.05,   0.1,     0.25,   0.5,   1,      2.5,   10,   INFINITY};

static const char *const ERROR_KINDS[REQUEST_OUTCOMES] = {
    [REQUEST_INVALID] = "invalid",     [REQUEST_TOO_LARGE] = "too_large",
    [REQUEST_NOT_FOUND] = "not_found", [REQUEST_DENIED] = "denied",
    [REQUEST_NOT_READY] = "not_ready", [REQUEST_OVERLOADED] = "overloaded",
    [REQUEST_ABANDONED] = "abandoned", [REQUEST_INCOMPLETE] = "incomplete",
    [REQUEST_INTERNAL] = "internal",
};

enum request_outcome request_outcome_of(enum status status)
{
    switch (status) {
    case STATUS_INVALID:
    case STATUS_REFUSED:
        return REQUEST_INVALID;
    case STATUS_TOO_LARGE:
        return REQUEST_TOO_LARGE;
    case STATUS_NO_METHOD:
    case STATUS_NO_SERVICE:
        return REQUEST_NOT_FOUND;
    case STATUS_DENIED:
        return REQUEST_DENIED;
    case STATUS_UNAVAILABLE:
        return REQUEST_NOT_READY;
    default:
        return REQUEST_INTERNAL;
    }
}

void request_counts_add_scored(struct request_counts *counts, size_t examples, double latency_s)
{
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKETS - 1 && latency_s > BUCKET_BOUNDS_S[bucket]) {
        bucket++;
    }
    counts->outcomes[REQUEST_SCORED]++;
    counts->examples += examples;
    counts->latencies[bucket]++;
    counts->latency_sum_s += latency_s;
}

/* After a failure it writes nothing more. */
struct page {
    struct chars *text;
    struct error *error;
    bool ok;
};

PRINTF_LIKE(2, 3) static void put(struct page *page, const char *format, ...)
{
    char line[2 * COLUMN_NAME_BYTES + 512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    page->ok = page->ok && ARRAY_APPEND(page->text, line, length, page->error);
}

static void put_heading(struct page *page, const char *name, const char *type, const char *help)
{
    put(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_counter(struct page *page, const char *name, uint64_t value, const char *help)
{
    put_heading(page, name, "counter", help);
    put(page, "%s %" PRIu64 "\n", name, value);
}

static void put_gauge(struct page *page, const char *name, uint64_t value, const char *help)
{
    put_heading(page, name, "gauge", help);
    put(page, "%s %" PRIu64 "\n", name, value);
}

static void put_requests(struct page *page, const struct request_counts *counts)
{
    uint64_t requests = 0;
    for (enum request_outcome outcome = 0; outcome < REQUEST_OUTCOMES; outcome++) {
        requests += counts->outcomes[outcome];
    }
    put_counter(page, "sounder_serve_requests_total", requests,
                "Requests for scores that have ended, well or not.");
    put_counter(page, "sounder_serve_examples_total", counts->examples, "Examples scored.");
    put_heading(page, "sounder_serve_errors_total", "counter", "Requests that got no scores.");
    for (enum request_outcome outcome = REQUEST_SCORED + 1; outcome < REQUEST_OUTCOMES; outcome++) {
        put(page, "sounder_serve_errors_total{kind=\"%s\"} %" PRIu64 "\n", ERROR_KINDS[outcome],
            counts->outcomes[outcome]);
    }
}

static void put_latency(struct page *page, const struct request_counts *counts)
{
    const char *name = "sounder_serve_latency_seconds";
    put_heading(page, name, "histogram", "From a request's arrival to its scores.");
    uint64_t total = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (isfinite(BUCKET_BOUNDS_S[i])) {
            text_format(bound, sizeof bound, "%g", BUCKET_BOUNDS_S[i]);
        }
        total += counts->latencies[i];
        put(page, "%s_bucket{le=\"%s\"} %" PRIu64 "\n", name, bound, total);
    }
    put(page, "%s_sum %.15g\n%s_count %" PRIu64 "\n", name, counts->latency_sum_s, name, total);
}

static void put_model(struct page *page, const struct serving_metrics *metrics)
{
    if (metrics->has_model) {
        uint64_t now = (uint64_t)time(NULL);
        put_gauge(page, "sounder_serve_model_version", metrics->version,
                  "The version being served.");
        put_gauge(page, "sounder_serve_model_step", metrics->step, "Its training step.");
        put_gauge(page, "sounder_serve_model_age_seconds", now - MIN(now, metrics->time),
                  "The time since it was saved.");
    }
    put_gauge(page, "sounder_serve_model_stuck", metrics->updates.is_stuck,
              "1 while the newest version cannot be read.");
    put_counter(page, "sounder_serve_deltas_total", metrics->updates.deltas, "Deltas applied.");
    put_counter(page, "sounder_serve_loads_total", metrics->updates.loads, "Whole models loaded.");
    put_counter(page, "sounder_serve_failed_updates_total", metrics->updates.failed_updates,
                "Versions that could not be read.");
}

/* A column's name comes from the data, so it may hold anything. */
static void put_for_column(struct page *page, const char *name, const char *column, uint64_t value)
{
    char label[2 * COLUMN_NAME_BYTES];
    size_t length = 0;
    for (; *column && length + 2 < sizeof label; column++) {
        if (strchr("\\\"\n", *column)) {
            label[length++] = '\\';
        }
        label[length++] = (char)(*column == '\n' ? 'n' : *column);
    }
    label[length] = '\0';
    text_make_printable(label);
    put(page, "%s{column=\"%s\"} %" PRIu64 "\n", name, label, value);
}

static void put_ids(void *page, const char *column, uint64_t values, uint64_t unknown)
{
    (void)unknown;
    put_for_column(page, "sounder_serve_ids_total", column, values);
}

static void put_unknown_ids(void *page, const char *column, uint64_t values, uint64_t unknown)
{
    (void)values;
    put_for_column(page, "sounder_serve_unknown_ids_total", column, unknown);
}

bool serving_metrics_write(const struct serving_metrics *metrics, struct id_counters *ids,
                           struct chars *text, struct error *error)
{
    struct page page = {text, error, true};
    put_gauge(&page, "sounder_serve_ready", metrics->is_ready,
              "1 while there is a model and the server is not draining.");
    put_requests(&page, &metrics->counts);
    put_latency(&page, &metrics->counts);
    put_gauge(&page, "sounder_serve_queue_requests", metrics->queued_requests,
              "Requests that wait for a scoring thread.");
    put_gauge(&page, "sounder_serve_queue_bytes", metrics->queued_bytes, "Their size.");
    put_model(&page, metrics);
    put_heading(&page, "sounder_serve_ids_total", "counter", "Ids looked up.");
    id_counters_visit(ids, put_ids, &page);
    put_heading(&page, "sounder_serve_unknown_ids_total", "counter",
                "Those of them that the model has no embedding for.");
    id_counters_visit(ids, put_unknown_ids, &page);
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    put_gauge(&page, "process_resident_memory_bytes", resident, "Resident memory.");
    return page.ok;
}
