/* libsounder's entry points. A fault in the arguments fails only the call. Any other failure ends
 * the job, as it would for a trainer, and every later call repeats it. */
#include <pthread.h>
#include <stdlib.h>

#include "common/api/call.h"
#include "common/rpc/credentials.h"
#include "common/rpc/rpc.h"
#include "trainer/library/declaration.h"
#include "trainer/library/steps.h"

struct sounder {
    struct options options;
    struct credentials credentials;
    struct steps *steps;        /* NULL until it has declared, and once the job has failed */
    enum sounder_status status; /* of that failure, as is the next */
    struct error failure;
};

static void close_steps(struct sounder *client)
{
    if (client->steps) {
        steps_close(client->steps);
        free(client->steps);
        client->steps = NULL;
    }
}

static enum sounder_status status_of(int exit_status)
{
    if (exit_status > EXIT_SIGNAL_BASE) {
        return exit_status >= EXIT_START_OVER ? SOUNDER_START_OVER : SOUNDER_STOPPED;
    }
    return exit_status == EXIT_RETRY ? SOUNDER_FAILED : SOUNDER_INVALID;
}

/* Ends a call into the session. If that has failed, so has the job; or the job had ended already,
 * and the call failed only because of that. */
static bool end_in_job(struct sounder *client, struct call *call, bool ok,
                       struct sounder_error *error)
{
    if (ok) {
        return call_end(call, true, error);
    }
    struct job_control *control = &client->steps->session.control;
    int status = error_exit_status(&call->error);
    if (!job_control_end(control, status, call->error.message) && control->member) {
        struct ending ending = member_await_end(control->member);
        status = ending.exit_status;
        error_set(&call->error, STATUS_FAILED, "%s",
                  status == EXIT_DONE ? "the job is done" : ending.reason);
    }
    if (status >= EXIT_START_OVER) {
        error_set(&call->error, STATUS_FAILED, "a member was restarted, so the job starts over");
        client->options.job.cluster.recoveries = (uint64_t)(status - EXIT_START_OVER) + 1;
    }
    client->status = call->status = status_of(status);
    client->failure = call->error;
    close_steps(client);
    return call_end(call, false, error);
}

/* Begins a call into the session. */
static bool begin(struct sounder *client, struct call *call)
{
    call_begin(call);
    TRY(call_has(call, client, "the client"));
    if (client->status) {
        call->status = client->status;
        call->error = client->failure;
        return false;
    }
    if (!client->steps) {
        return FAIL(&call->error, STATUS_INVALID, "call sounder_declare() first");
    }
    return true;
}

static bool load_options(struct sounder *client, const char *const *flags, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct job *job = &client->options.job;
    TRY(options_load(&client->options, flags ? (char *const *)flags : &(char *){NULL}, error));
    TRY(declaration_check_options(&client->options, error));
    if (job->cluster.endpoints.count == 0) {
        return true;
    }
    pthread_once(&once, rpc_init_as_guest);
    job->cluster.credentials = &client->credentials;
    return credentials_read(&client->credentials, &job->access, error);
}

struct sounder *sounder_connect(const char *const *flags, struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    struct sounder *client = allocate(1, sizeof *client, &call.error);
    if (!call_end(&call, client && load_options(client, flags, &call.error), error)) {
        sounder_close(client);
        return NULL;
    }
    return client;
}

static bool create_steps(struct sounder *client, struct call *call, struct specs tables,
                         struct specs tensors)
{
    TRY(call_has(call, client, "the client"));
    TRY(call_has(call, (tables.items || !tables.count) && (tensors.items || !tensors.count),
                 "an array"));
    if (client->steps) {
        return FAIL(&call->error, STATUS_INVALID, "the tables are declared already");
    }
    client->status = SOUNDER_OK;
    struct steps *steps = allocate(1, sizeof *steps, &call->error);
    TRY(steps);
    session_init(&steps->session, &client->options);
    if (!declaration_set_up(&steps->session.setup, &client->options, tables, tensors,
                            &call->error)) {
        setup_close(&steps->session.setup);
        free(steps);
        return false;
    }
    client->steps = steps;
    return true;
}

bool sounder_declare_from(struct sounder *client, const struct sounder_spec *tables,
                          size_t table_count, const struct sounder_spec *tensors,
                          size_t tensor_count, const float *dense, struct sounder_place *place,
                          struct sounder_error *error)
{
    struct call call;
    call_begin(&call);
    if (!create_steps(client, &call, (struct specs){tables, table_count},
                      (struct specs){tensors, tensor_count})) {
        return call_end(&call, false, error);
    }
    client->steps->session.initial_dense = dense;
    bool ok = steps_start(client->steps, place ? place : &(struct sounder_place){0}, &call.error);
    client->steps->session.initial_dense = NULL;
    return end_in_job(client, &call, ok, error);
}

bool sounder_declare(struct sounder *client, const struct sounder_spec *tables, size_t table_count,
                     const struct sounder_spec *tensors, size_t tensor_count,
                     struct sounder_place *place, struct sounder_error *error)
{
    return sounder_declare_from(client, tables, table_count, tensors, tensor_count, NULL, place,
                                error);
}

bool sounder_pull(struct sounder *client, const struct sounder_rows *rows, float *dense,
                  struct sounder_error *error)
{
    struct call call;
    if (!begin(client, &call) ||
        !embeddings_take_ids(&client->steps->embeddings, rows, &call.error)) {
        return call_end(&call, false, error);
    }
    return end_in_job(client, &call, steps_pull(client->steps, rows, dense, &call.error), error);
}

bool sounder_push(struct sounder *client, const struct sounder_gradient *gradient,
                  struct sounder_error *error)
{
    struct call call;
    if (!begin(client, &call) || !call_has(&call, gradient, "the gradient") ||
        !steps_take_gradient(client->steps, gradient, &call.error)) {
        return call_end(&call, false, error);
    }
    return end_in_job(client, &call, steps_push(client->steps, &call.error), error);
}

bool sounder_wait(struct sounder *client, struct sounder_error *error)
{
    struct call call;
    if (!begin(client, &call)) {
        return call_end(&call, false, error);
    }
    return end_in_job(client, &call, steps_wait(client->steps, &call.error), error);
}

/* A checkpoint that could not be written fails the call, and keeps the job. */
bool sounder_save(struct sounder *client, struct sounder_error *error)
{
    struct call call;
    if (!begin(client, &call)) {
        return call_end(&call, false, error);
    }
    if (!client->options.job.saving.checkpoints) {
        error_set(&call.error, STATUS_INVALID, "saving needs --checkpoints");
        return call_end(&call, false, error);
    }
    struct session *session = &client->steps->session;
    if (!steps_begin_save(client->steps, &call.error)) {
        return end_in_job(client, &call, false, error);
    }
    if (!saver_saves(&session->saver) || saver_wait(&session->saver, &call.error)) {
        return call_end(&call, true, error);
    }
    bool goes_on = deadline_check_abandoned(job_control_deadline(&session->control), &call.error);
    return goes_on ? call_end(&call, false, error) : end_in_job(client, &call, false, error);
}

bool sounder_finish(struct sounder *client, struct sounder_error *error)
{
    struct call call;
    if (!begin(client, &call)) {
        return call_end(&call, false, error);
    }
    return end_in_job(client, &call, steps_finish(client->steps, &call.error), error);
}

void sounder_close(struct sounder *client)
{
    if (client) {
        close_steps(client);
        credentials_close(&client->credentials);
        options_close(&client->options);
        free(client);
    }
}
