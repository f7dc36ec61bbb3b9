#include "trainer/session/session.h"

#include <assert.h>

#include "common/base/log.h"
#include "trainer/client/local.h"
#include "trainer/session/init_loader.h"
#include "trainer/session/input_schema.h"
#include "trainer/session/resume.h"
#include "trainer/session/warm_start.h"

void session_init(struct session *session, const struct options *options)
{
    *session = (struct session){.options = options};
    job_control_init(&session->control, &options->job.cluster);
}

bool session_join(struct session *session, struct member_config config, struct error *error)
{
    const struct job *job = session->setup.job;
    if (job->cluster.endpoints.count == 0) {
        return true;
    }
    setup_signature(&session->setup, &session->signature);
    config.cluster = &job->cluster;
    config.role = SOUNDER__ROLE__ROLE_TRAINER;
    config.id = (uint32_t)job->cluster.trainer_id;
    config.identity = session->handover
                          ? session->handover->identity
                          : (struct member_identity){.assignment = session->setup.assignment};
    config.takes_ranks = session->handover != NULL;
    config.coordinator = job->cluster.endpoints.items[0];
    config.signature = &session->signature;
    config.meter = &session->control.meter;
    config.saves = job->saving.checkpoints != NULL;
    config.loads = setup_is_chief(&session->setup);
    /* A request to stop may be there from the first moment, with weights to save. */
    session->control.saves_on_stop =
        config.saves && config.loads && session->setup.assignment.hands_over;
    session->control.member = member_create(&config, error);
    return session->control.member != NULL;
}

/* Replaces the client. With no schema, the new one can only look into the checkpoint folder. */
static bool connect_client(struct session *session, const struct schema *schema,
                           struct error *error)
{
    const struct job *job = session->setup.job;
    struct job_control *control = &session->control;
    enum precision precision = (enum precision)job->model.precision;
    client_destroy(session->client);
    session->client =
        control->member
            ? client_create_remote(&job->cluster, precision, schema, control->member,
                                   &control->meter, error)
            : client_create_local(&job->saving, precision, schema, &control->meter, error);
    return session->client != NULL;
}

/* A resumed job keeps its slice count and its columns, so the tables are declared only now. */
static bool declare_tables(struct session *session, struct error *error)
{
    struct setup *setup = &session->setup;
    const struct cluster_settings *cluster = &setup->job->cluster;
    struct position *start = &session->start.position;
    start->slices = start->slices ? start->slices : cluster->slices;
    setup_set_slices(setup, start->slices);
    model_place_schedule(&setup->model, start->earlier_steps, start->total_steps);

    assert(!session->schema.tables);
    TRY(schema_copy(&session->schema, &setup->model.schema, error));
    if (cluster->mode == MODE_GEO) {
        TRY(schema_share_for_geo(&session->schema, error));
    }
    session->schema.retention.memory_limit =
        cluster->memory_limit == UNSET ? 0 : cluster->memory_limit;
    /* A lone trainer's client holds the lock on the checkpoint folder, so it stays. */
    return session->control.member ? connect_client(session, &session->schema, error)
                                   : local_declare(session->client, &session->schema, error);
}

/* A checkpoint of this job comes first, then --continue-from, then --init-params, and last
 * the files that tables start from. */
static bool restore(struct session *session, struct input_schema *input, struct error *error)
{
    struct setup *setup = &session->setup;
    const struct saving_settings *saving = &setup->job->saving;
    struct manifest *start = &session->start;
    TRY(connect_client(session, NULL, error));
    if (saving->checkpoints) {
        TRY(resume_find(session->client, start, &session->resumes, error));
    }
    TRY(!saving->publish || publisher_claim(session->client, error));
    TRY(job_files_lead(&session->files, setup, &session->control, session->client,
                       session->resumes ? start : NULL, error));
    if (session->resumes) {
        TRY(resume_check(setup, start, &session->files, error));
    }
    if (saving->continue_from) {
        TRY(warm_start_find(setup, session->client, session->resumes, &start->position,
                            &session->continued, &input->continued, error));
    }
    TRY(input_schema_choose(input, setup, start, session->resumes,
                            job_control_deadline(&session->control), error));
    TRY(declare_tables(session, error));
    TRY(validator_init(&session->validator, setup, &session->control, session->client,
                       &session->schema, &start->validation, error));

    if (session->resumes) {
        return resume_restore(start, saving->incremental, session->client, error);
    }
    if (input->continued) {
        return warm_start_load(setup, session->client, &start->position, input->continued, error);
    }
    if (session->initial_dense) {
        TRY(initial_dense_load(session->initial_dense, &session->schema, session->client, error));
    }
    if (saving->init_params) {
        TRY(init_params_load(&input->init_params, &session->schema, session->client, error));
    }
    return table_sources_load(&setup->model, &input->init_params, session->client,
                              job_control_deadline(&session->control), error);
}

/* The chief's part before the start. If the job is under way, it has nothing to restore. */
static bool lead_start(struct session *session, struct input_schema *input, struct error *error)
{
    struct job_control *control = &session->control;
    bool under_way = false;
    TRY(input_schema_infer(input, &session->setup, job_control_deadline(control), error));
    if (control->member) {
        TRY(member_await_all_joined(control->member, &under_way, error));
    }
    if (under_way) {
        return true;
    }
    TRY(restore(session, input, error));
    control->meter = (struct meter){0};
    if (control->member) {
        member_report_loaded(control->member, &session->start.position);
    }
    return true;
}

/* For a trainer that has not restored the job: the start tells it all that it needs. */
static bool follow_start(struct session *session, struct error *error)
{
    assert(session->control.member);
    TRY(job_files_follow(&session->files, &session->setup, &session->control, error));
    TRY(setup_adopt_features(&session->setup, session->start.position.features, error));
    TRY(declare_tables(session, error));
    return validator_init(&session->validator, &session->setup, &session->control, session->client,
                          &session->schema, NULL, error);
}

static bool report_no_position(struct session *session, const char *cause, struct error *error)
{
    int stop_status = job_control_stop_status(&session->control);
    if (stop_status) {
        log_warning("the job cannot be saved, since %s", cause);
        job_control_stop_now(&session->control, stop_status);
        return FAIL(error, STATUS_FAILED, "the job has ended");
    }
    log_warning("the job cannot go on from where it was, since %s", cause);
    return member_report_no_position(session->control.member, error);
}

/* The chief's part before the start, after a handover in sync mode. A trainer that died while it
 * pushed may have left the pservers at different steps, and a step cannot be undone. */
static bool lead_handover(struct session *session, struct error *error)
{
    const struct handover *handover = session->handover;
    struct member *member = session->control.member;
    TRY(member_await_all_joined(member, &(bool){0}, error));
    if (!handover->version) {
        return report_no_position(session, "no trainer that is left knows its step", error);
    }
    session->start.position = handover->log.position;
    TRY(follow_start(session, error));
    struct checkpoint_reply reply = {0};
    TRY(client_checkpoint_request(session->client, SOUNDER__ACTION__ACTION_CHECK_VERSION,
                                  handover->version, NULL, &reply, error));
    if (*reply.failure && !session->validator.recalls) {
        return report_no_position(session, "the last step reached only some pservers", error);
    }
    session->version = handover->version;
    member_report_loaded(member, &session->start.position);
    return true;
}

static bool prepare_saves(struct session *session, struct error *error)
{
    const struct saving_settings *saving = &session->setup.job->saving;
    struct background_save like = {&session->setup, &session->control, &session->log,
                                   .client = session->client};
    TRY(!saving->checkpoints ||
        saver_init(&session->saver, like, &session->validator.state,
                   session->resumes ? &session->start : NULL,
                   !session->resumes && session->continued.id ? &session->continued : NULL, error));
    return !saving->publish ||
           publisher_init(&session->publisher, like, session->start.position.steps, error);
}

bool session_start(struct session *session, struct error *error)
{
    const struct setup *setup = &session->setup;
    struct job_control *control = &session->control;
    if (setup_is_chief(setup) && setup->assignment.hands_over) {
        TRY(setup->job->cluster.mode != MODE_SYNC || lead_handover(session, error));
    } else if (setup_is_chief(setup)) {
        struct input_schema input = {0};
        bool ok = lead_start(session, &input, error);
        input_schema_close(&input);
        TRY(ok);
    }
    if (control->member) {
        TRY(member_await_start(control->member, &session->start.position, &session->arrival,
                               error));
    }
    if (!session->client) {
        TRY(follow_start(session, error));
    }
    TRY(!setup_is_chief(setup) || prepare_saves(session, error));
    struct training_log_config config = setup_log_config(setup);
    if (setup->assignment.hands_over) {
        config.previous = &session->handover->log;
        session->saver.last_s =
            session->handover->saved_s > 0 ? session->handover->saved_s : session->saver.last_s;
    }
    return training_log_init(&session->log, config, &session->start, job_control_deadline(control),
                             error);
}

bool session_save_if_due(struct session *session, struct error *error)
{
    TRY(publisher_poll(&session->publisher, error));
    return saver_poll(&session->saver, error);
}

void session_stop(struct session *session)
{
    publisher_close(&session->publisher);
    saver_close(&session->saver);
    validator_close(&session->validator);
    training_log_close(&session->log);
    job_files_close(&session->files);
    client_destroy(session->client);
}

bool session_hand_over(struct session *session, struct handover *handover)
{
    struct member *member = session->control.member;
    TRY(member && member_is_reassigned(member, &handover->identity));
    bool has_log = session->log.config.reporting != NULL;
    if (has_log && (session->version || session->setup.job->cluster.mode != MODE_SYNC)) {
        handover->log = session->log;
        handover->version = session->version;
        handover->saved_s = session->saver.last_s;
    }
    return true;
}

void session_close(struct session *session)
{
    member_destroy(session->control.member);
    schema_close(&session->schema);
    setup_close(&session->setup);
}
