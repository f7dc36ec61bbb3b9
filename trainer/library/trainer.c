/* libsounder's entry points. A fault in the arguments fails only the call. Any other failure ends
 * the job, as it would for a trainer, and every later call repeats it. */
#include <pthread.h>
#include <stdlib.h>

#include "common/api/call.h"
#include "common/rpc/credentials.h"
#include "common/rpc/rpc.h"
#include "trainer/library/transfer.h"

struct sounder {
    struct options options;
    struct credentials credentials;
    struct session *session;    /* NULL until it has declared, and once the job has failed */
    enum sounder_status status; /* of that failure, as is the next */
    struct error failure;
};

/* If the job had ended already, this call failed only because of that. */
static bool fail_job(struct sounder *client, struct call *call)
{
    struct job_control *control = &client->session->control;
    int status = error_exit_status(&call->error);
    if (!job_control_end(control, status, call->error.message) && control->member) {
        struct ending ending = member_await_end(control->member);
        status = ending.exit_status;
        error_set(&call->error, STATUS_FAILED, "%s",
                  status >= EXIT_START_OVER ? "a member was restarted, so the job starts over"
                  : status == EXIT_DONE     ? "the job is done"
                                            : ending.reason);
    }
    if (status >= EXIT_START_OVER) {
        client->options.job.cluster.recoveries = (uint64_t)(status - EXIT_START_OVER) + 1;
    }
    client->status = call->status = status >= EXIT_START_OVER   ? SOUNDER_START_OVER
                                    : status > EXIT_SIGNAL_BASE ? SOUNDER_STOPPED
                                    : status == EXIT_RETRY      ? SOUNDER_FAILED
                                                                : SOUNDER_INVALID;
    client->failure = call->error;
    session_destroy(client->session);
    client->session = NULL;
    return false;
}

static bool begin(struct sounder *client, struct call *call)
{
    call_begin(call);
    if (!call_has(call, client, "the client")) {
        return false;
    }
    if (client->status) {
        call->status = client->status;
        call->error = client->failure;
        return false;
    }
    if (!client->session) {
        return FAIL(&call->error, STATUS_INVALID, "call sounder_declare() first");
    }
    return true;
}

struct sounder *sounder_connect(const char *const *flags, struct sounder_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct call call;
    call_begin(&call);
    struct sounder *client = allocate(1, sizeof *client, &call.error);
    bool ok = client &&
              options_load(&client->options, flags ? (char *const *)flags : &(char *){NULL},
                           &call.error) &&
              session_check_options(&client->options, &call.error);
    if (ok && client->options.job.cluster.endpoints.count > 0) {
        struct job *job = &client->options.job;
        pthread_once(&once, rpc_init_as_guest);
        job->cluster.credentials = &client->credentials;
        ok = credentials_read(&client->credentials, &job->access, &call.error);
    }
    if (!call_end(&call, ok, error)) {
        sounder_close(client);
        return NULL;
    }
    return client;
}

bool sounder_declare(struct sounder *client, const struct sounder_spec *tables, size_t table_count,
                     const struct sounder_spec *tensors, size_t tensor_count,
                     struct sounder_place *place, struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    if (!call_has(&call, client, "the client") ||
        !call_has(&call, (tables || !table_count) && (tensors || !tensor_count), "an array") ||
        !(!client->session ||
          FAIL(&call.error, STATUS_INVALID, "the tables are declared already"))) {
        return call_end(&call, false, error);
    }
    client->status = SOUNDER_OK;
    client->session = session_create(&client->options, (struct specs){tables, table_count},
                                     (struct specs){tensors, tensor_count}, &call.error);
    bool ok =
        client->session &&
        (session_join(client->session, place ? place : &(struct sounder_place){0}, &call.error) ||
         fail_job(client, &call));
    return call_end(&call, ok, error);
}

bool sounder_pull(struct sounder *client, const struct sounder_rows *rows, float *dense,
                  struct sounder_error *error)
{
    struct call call;
    bool ok = begin(client, &call) && transfer_take_ids(client->session, rows, &call.error) &&
              (transfer_pull(client->session, rows, dense, &call.error) || fail_job(client, &call));
    return call_end(&call, ok, error);
}

bool sounder_push(struct sounder *client, const struct sounder_gradient *gradient,
                  struct sounder_error *error)
{
    struct call call;
    bool ok = begin(client, &call) && call_has(&call, gradient, "the gradient") &&
              (!client->session->finished ||
               FAIL(&call.error, STATUS_INVALID, "this trainer has finished")) &&
              transfer_take_gradient(client->session, gradient, &call.error) &&
              (transfer_push(client->session, &call.error) || fail_job(client, &call));
    return call_end(&call, ok, error);
}

bool sounder_wait(struct sounder *client, struct sounder_error *error)
{
    struct call call;
    bool ok = begin(client, &call) &&
              (transfer_wait(client->session, &call.error) || fail_job(client, &call));
    return call_end(&call, ok, error);
}

/* A save that fails keeps the job. If a lost pserver is the cause, the next call finds that too. */
bool sounder_save(struct sounder *client, struct sounder_error *error)
{
    struct call call;
    bool ok = begin(client, &call) &&
              (client->options.job.saving.checkpoints ||
               FAIL(&call.error, STATUS_INVALID, "saving needs --checkpoints")) &&
              (transfer_wait(client->session, &call.error) || fail_job(client, &call));
    if (ok && !transfer_save(client->session, false, &call.error)) {
        bool goes_on =
            deadline_check_abandoned(job_control_deadline(&client->session->control), &call.error);
        ok = !goes_on && fail_job(client, &call);
    }
    return call_end(&call, ok, error);
}

bool sounder_finish(struct sounder *client, struct sounder_error *error)
{
    struct call call;
    bool ok = begin(client, &call) && ((transfer_finish(client->session, &call.error) &&
                                        transfer_save(client->session, true, &call.error)) ||
                                       fail_job(client, &call));
    if (ok) {
        client->session->finished = true;
    }
    return call_end(&call, ok, error);
}

void sounder_close(struct sounder *client)
{
    if (client) {
        session_destroy(client->session);
        credentials_close(&client->credentials);
        options_close(&client->options);
        free(client);
    }
}
