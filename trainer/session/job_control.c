#include "trainer/session/job_control.h"

#include "common/base/event_loop.h"
#include "common/base/log.h"

enum {
    RUNNING = -1
};

void job_control_init(struct job_control *control, const struct cluster_settings *cluster)
{
    *control = (struct job_control){.lone_status = RUNNING,
                                    .lone_deadline = {.timeout_ms = cluster_timeout_ms(cluster),
                                                      .abandoned = &control->lone_abandoned}};
}

const struct deadline *job_control_deadline(const struct job_control *control)
{
    return control->member ? member_deadline(control->member) : &control->lone_deadline;
}

struct totals job_control_totals(struct job_control *control, const struct totals *start)
{
    struct totals totals = *start;
    if (control->member) {
        member_totals(control->member, &totals);
    } else {
        struct totals own = meter_read(&control->meter);
        totals_add_traffic(&totals, &own);
    }
    return totals;
}

bool job_control_end(struct job_control *control, int exit_status, const char *reason)
{
    if (control->member) {
        return member_end(control->member, exit_status, reason);
    }
    int running = RUNNING;
    bool first = atomic_compare_exchange_strong(&control->lone_status, &running, exit_status);
    atomic_store(&control->lone_abandoned, true);
    return first;
}

void job_control_fail(struct job_control *control, const struct error *error)
{
    if (job_control_end(control, error_exit_status(error), error->message)) {
        log_failure(error);
    }
}

bool job_control_stop(struct job_control *control, int signal_number)
{
    int none = 0;
    return control->member ? member_stop(control->member, signal_number)
                           : atomic_compare_exchange_strong(&control->lone_stop_status, &none,
                                                            EXIT_SIGNAL_BASE + signal_number);
}

int job_control_stop_status(struct job_control *control)
{
    return control->member ? member_stop_status(control->member)
                           : atomic_load(&control->lone_stop_status);
}

void job_control_stop_now(struct job_control *control, int stop_status)
{
    char reason[ERROR_MESSAGE_BYTES] = "";
    if (stop_status == EXIT_RETRY) {
        member_stop_reason(control->member, reason, sizeof reason);
    } else {
        text_format(reason, sizeof reason, "%s", stop_reason(stop_status).text);
    }
    if (job_control_end(control, stop_status, reason) && control->member) {
        log_info("the job has ended: %s", reason);
    }
}

bool job_control_is_over(struct job_control *control, int *exit_status)
{
    if (control->member) {
        return member_is_over(control->member, exit_status);
    }
    *exit_status = atomic_load(&control->lone_status);
    return *exit_status != RUNNING;
}
