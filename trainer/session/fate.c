#include "trainer/session/fate.h"

#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "trainer/client/local.h"

enum {
    RUNNING = -1
};

void fate_init(struct fate *fate, const struct job *job)
{
    *fate = (struct fate){.lone_status = RUNNING,
                          .lone_patience = {job_timeout_ms(job), &fate->lone_abandoned, NULL}};
}

const struct patience *fate_patience(const struct fate *fate)
{
    return fate->member ? member_patience(fate->member) : &fate->lone_patience;
}

struct totals fate_totals(struct fate *fate, const struct totals *start)
{
    struct totals totals = *start;
    if (fate->member) {
        member_totals(fate->member, &totals);
    } else {
        struct totals own = meter_read(&fate->meter);
        totals_add_traffic(&totals, &own);
    }
    return totals;
}

bool fate_end(struct fate *fate, int exit_status, const char *reason)
{
    if (fate->member) {
        return member_end(fate->member, exit_status, reason);
    }
    int running = RUNNING;
    bool first = atomic_compare_exchange_strong(&fate->lone_status, &running, exit_status);
    atomic_store(&fate->lone_abandoned, true);
    return first;
}

void fate_fail(struct fate *fate, const struct error *error)
{
    if (fate_end(fate, error_exit_status(error), error->message)) {
        log_failure(error);
    }
}

bool fate_stop(struct fate *fate, int signal_number)
{
    int none = 0;
    return fate->member ? member_stop(fate->member, signal_number)
                        : atomic_compare_exchange_strong(&fate->lone_stop_status, &none,
                                                         EXIT_SIGNAL_BASE + signal_number);
}

int fate_stop_status(struct fate *fate)
{
    return fate->member ? member_stop_status(fate->member) : atomic_load(&fate->lone_stop_status);
}

void fate_stop_now(struct fate *fate, int stop_status)
{
    if (fate_end(fate, stop_status, stop_reason(stop_status).text) && fate->member) {
        log_info("the job has ended: %s", stop_reason(stop_status).text);
    }
}

bool fate_is_sealed(struct fate *fate, int *exit_status)
{
    if (fate->member) {
        return member_is_over(fate->member, exit_status);
    }
    *exit_status = atomic_load(&fate->lone_status);
    return *exit_status != RUNNING;
}

struct client *fate_connect(struct fate *fate, const struct job *job, struct error *error)
{
    return fate->member ? client_create_remote(job, NULL, fate->member, &fate->meter, error)
                        : client_create_local(job, NULL, &fate->meter, error);
}

bool fate_declare(struct fate *fate, const struct job *job, struct schema *schema,
                  struct client **client, struct error *error)
{
    schema->retention.memory_limit = job->memory_limit == UNSET ? 0 : job->memory_limit;
    if (!fate->member) {
        return local_declare(*client, schema, error);
    }
    client_destroy(*client);
    *client = client_create_remote(job, schema, fate->member, &fate->meter, error);
    return *client != NULL;
}
