/* Requests are scored in the order of their arrival, each by one thread and with one version. */
#include "serving/server/inference_service.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/thread.h"
#include "serving/server/serving_metrics.h"

struct scoring_thread {
    struct inference_service *service;
    struct inference_workspace *workspace;
    struct thread thread;
};

struct inference_service {
    struct live_model *live;
    const char *model_name;
    struct id_counters *ids;

    struct monitor monitor; /* guards the rest, but for the threads */
    struct inference_job *first;
    struct inference_job *last;
    size_t queued_requests;
    size_t queued_bytes;
    size_t unfinished; /* queued, or being scored */
    bool is_draining;
    double drain_began_s;
    bool is_stopping; /* the threads end once the queue is empty */
    struct request_counts counts;

    size_t thread_count;
    struct scoring_thread threads[];
};

static bool check_version(const struct served_version *served, struct span wanted,
                          struct error *error)
{
    if (!served) {
        return FAIL(error, STATUS_UNAVAILABLE, "the server is not ready: it has no model yet");
    }
    uint64_t number;
    if (wanted.length > 0 && !(span_to_unsigned(wanted, &number) && number == served->number)) {
        return FAIL(error, STATUS_NO_SERVICE, "version %s is not being served; %" PRIu64 " is",
                    span_quote(wanted).text, served->number);
    }
    return true;
}

/* The caller releases what it returns. */
static const struct served_version *acquire(struct inference_service *service, struct span name,
                                            struct span version, struct error *error)
{
    if (!span_equals(name, service->model_name)) {
        error_set(error, STATUS_NO_SERVICE, "there is no model %s; this server has %s",
                  span_quote(name).text, span_quote(span_of(service->model_name)).text);
        return NULL;
    }
    const struct served_version *served = live_model_acquire(service->live);
    if (check_version(served, version, error)) {
        return served;
    }
    if (served) {
        live_model_release(service->live, served);
    }
    return NULL;
}

static bool score(struct scoring_thread *self, struct inference_job *job)
{
    struct inference_service *service = self->service;
    const struct inference_request *request = &job->request;
    if (job->read) {
        TRY(job->read(job, &job->error));
    }
    const struct served_version *served =
        acquire(service, request->model_name, request->model_version, &job->error);
    TRY(served);
    bool ok =
        inference_run(self->workspace, served, request, service->ids, &job->reply, &job->error);
    live_model_release(service->live, served);
    return ok;
}

/* The request is counted before its client can hear of it. */
static void run_job(struct scoring_thread *self, struct inference_job *job)
{
    struct inference_service *service = self->service;
    bool is_abandoned = job->is_abandoned;
    bool ok = is_abandoned ? FAIL(&job->error, STATUS_UNAVAILABLE, "the client has gone")
                           : score(self, job);
    double latency_s = clock_seconds() - job->received_s;
    monitor_enter(&service->monitor);
    if (ok) {
        request_counts_add_scored(&service->counts, job->reply.examples, latency_s);
    } else {
        service->counts
            .outcomes[is_abandoned ? REQUEST_ABANDONED : request_outcome_of(job->error.status)]++;
    }
    monitor_leave(&service->monitor);
    job->done(job, ok);
}

static void score_jobs(void *context)
{
    struct scoring_thread *self = context;
    struct inference_service *service = self->service;
    monitor_enter(&service->monitor);
    while (service->first || !service->is_stopping) {
        struct inference_job *job = service->first;
        if (!job) {
            monitor_wait(&service->monitor);
            continue;
        }
        service->first = job->next;
        service->queued_requests--;
        service->queued_bytes -= job->bytes;
        monitor_leave(&service->monitor);
        run_job(self, job);
        monitor_enter(&service->monitor);
        service->unfinished--;
    }
    monitor_leave(&service->monitor);
}

static bool start(struct inference_service *service, struct error *error)
{
    service->ids = id_counters_create(error);
    TRY(service->ids);
    for (size_t i = 0; i < service->thread_count; i++) {
        struct scoring_thread *thread = &service->threads[i];
        thread->service = service;
        thread->workspace = inference_workspace_create(error);
        TRY(thread->workspace);
        TRY(thread_start(&thread->thread, "score", score_jobs, thread, error));
    }
    return true;
}

struct inference_service *inference_service_create(struct live_model *live, const char *model_name,
                                                   size_t threads, struct error *error)
{
    struct inference_service *service =
        allocate(1, sizeof *service + threads * sizeof(struct scoring_thread), error);
    if (!service) {
        return NULL;
    }
    *service = (struct inference_service){
        .live = live, .model_name = model_name, .monitor = MONITOR_INIT, .thread_count = threads};
    if (!start(service, error)) {
        inference_service_destroy(service);
        return NULL;
    }
    return service;
}

void inference_service_drain(struct inference_service *service)
{
    monitor_enter(&service->monitor);
    service->is_draining = true;
    service->drain_began_s = clock_seconds();
    monitor_leave(&service->monitor);
}

bool inference_service_is_idle(struct inference_service *service)
{
    monitor_enter(&service->monitor);
    bool is_idle = service->unfinished == 0;
    monitor_leave(&service->monitor);
    return is_idle;
}

void inference_service_destroy(struct inference_service *service)
{
    if (!service) {
        return;
    }
    monitor_enter(&service->monitor);
    service->is_stopping = true;
    monitor_notify_and_leave(&service->monitor);
    for (size_t i = 0; i < service->thread_count; i++) {
        thread_join(&service->threads[i].thread);
        if (service->threads[i].workspace) {
            inference_workspace_destroy(service->threads[i].workspace);
        }
    }
    if (service->ids) {
        id_counters_destroy(service->ids);
    }
    free(service);
}

/* The caller is in the monitor. */
static bool enqueue(struct inference_service *service, struct inference_job *job,
                    struct error *error)
{
    bool is_in_hand = job->began_s > 0 && job->began_s < service->drain_began_s;
    if (service->is_draining && !is_in_hand) {
        service->counts.outcomes[REQUEST_NOT_READY]++;
        return FAIL(error, STATUS_UNAVAILABLE, "the server is shutting down");
    }
    if (service->queued_requests >= QUEUE_REQUESTS_MAX ||
        service->queued_bytes + job->bytes > QUEUE_BYTES_MAX) {
        service->counts.outcomes[REQUEST_OVERLOADED]++;
        return FAIL(error, STATUS_UNAVAILABLE,
                    "the server is overloaded: its queue holds at most %d requests and %d MiB",
                    QUEUE_REQUESTS_MAX, QUEUE_BYTES_MAX >> 20);
    }
    job->next = NULL;
    if (service->first) {
        service->last->next = job;
    } else {
        service->first = job;
    }
    service->last = job;
    service->queued_requests++;
    service->queued_bytes += job->bytes;
    service->unfinished++;
    return true;
}

bool inference_service_submit(struct inference_service *service, struct inference_job *job,
                              struct error *error)
{
    monitor_enter(&service->monitor);
    bool ok = enqueue(service, job, error);
    monitor_leave(&service->monitor);
    if (ok) {
        pthread_cond_signal(&service->monitor.changed); /* only scoring threads wait */
    }
    return ok;
}

static void count(struct inference_service *service, enum request_outcome outcome)
{
    monitor_enter(&service->monitor);
    service->counts.outcomes[outcome]++;
    monitor_leave(&service->monitor);
}

void inference_service_count_refusal(struct inference_service *service, enum status status)
{
    count(service, status == STATUS_UNAVAILABLE ? REQUEST_OVERLOADED : request_outcome_of(status));
}

void inference_service_count_incomplete(struct inference_service *service)
{
    count(service, REQUEST_INCOMPLETE);
}

struct serving_metrics inference_service_measure(struct inference_service *service)
{
    struct serving_metrics metrics = {.updates = live_model_status(service->live)};
    const struct served_version *served = live_model_acquire(service->live);
    if (served) {
        metrics.has_model = true;
        metrics.version = served->number;
        metrics.step = served->step;
        metrics.time = served->time;
        live_model_release(service->live, served);
    }
    monitor_enter(&service->monitor);
    metrics.counts = service->counts;
    metrics.queued_requests = service->queued_requests;
    metrics.queued_bytes = service->queued_bytes;
    metrics.is_ready = metrics.has_model && !service->is_draining;
    monitor_leave(&service->monitor);
    return metrics;
}

bool inference_service_is_ready(struct inference_service *service)
{
    return inference_service_measure(service).is_ready;
}

bool inference_service_check_model(struct inference_service *service, struct span name,
                                   struct span version, struct error *error)
{
    const struct served_version *served = acquire(service, name, version, error);
    TRY(served);
    live_model_release(service->live, served);
    return true;
}

bool inference_service_describe(struct inference_service *service, struct span name,
                                struct span version, struct model_metadata *metadata,
                                uint64_t *served_version, struct error *error)
{
    const struct served_version *served = acquire(service, name, version, error);
    TRY(served);
    *served_version = served->number;
    bool ok = model_metadata_list(served->model, metadata, error);
    live_model_release(service->live, served);
    return ok;
}

bool inference_service_write_metrics(struct inference_service *service, struct chars *text,
                                     struct error *error)
{
    struct serving_metrics metrics = inference_service_measure(service);
    return serving_metrics_write(&metrics, service->ids, text, error);
}
