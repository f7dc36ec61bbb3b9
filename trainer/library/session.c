#include "trainer/library/session.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/model/own_model.h"
#include "common/options/job_signature.h"
#include "trainer/library/transfer.h"
#include "trainer/session/init_loader.h"
#include "trainer/session/resume.h"

bool session_check_options(const struct options *options, struct error *error)
{
    static const char *const LACKING[] = {"continue-from", "max-staleness",   "save-steps",
                                          "save-seconds",  "early-stop",      "wait-for",
                                          "min-auc",       "min-calibration", "max-calibration"};
    const struct job *job = &options->job;
    if (job->help || job->version) {
        return FAIL(error, STATUS_INVALID, "libsounder prints nothing; see trainer --help");
    }
    for (size_t i = 0; i < COUNT_OF(LACKING); i++) {
        if (options_given(options, LACKING[i])) {
            return FAIL(error, STATUS_INVALID, "libsounder cannot honour --%s", LACKING[i]);
        }
    }
    const char *fault =
        job->cluster.mode == MODE_GEO ? "has no geo mode"
        : job->cluster.mode != MODE_SYNC && job->cluster.slices != job->cluster.trainers
            ? "has one thread and one slice for each trainer outside sync mode"
        : job->cluster.slices < job->cluster.trainers    ? "needs a slice for every trainer"
        : job->optimizer.lr_schedule == SCHEDULE_PLATEAU ? "has no plateau schedule"
        : schedule_needs_total_steps(&job->optimizer) && job->training.steps == UNSET
            ? "needs --steps for this schedule"
            : NULL;
    return fault ? FAIL(error, STATUS_INVALID, "libsounder %s", fault)
                 : setup_check_place(job, error);
}

static bool copy_name(char *name, const struct sounder_spec *spec, struct error *error)
{
    if (!spec->name || strlen(spec->name) >= NAME_BYTES) {
        return FAIL(error, STATUS_INVALID, "a name is missing, or longer than %d bytes",
                    NAME_BYTES - 1);
    }
    text_format(name, NAME_BYTES, "%s", spec->name);
    return true;
}

/* In an export these would be two tensors of one name. */
static bool is_reserved(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return strcmp(name, "__metadata__") == 0 ||
           (suffix && (strcmp(suffix, ".ids") == 0 || strcmp(suffix, ".rows") == 0));
}

static bool add_parameters(struct schema *schema, struct specs tables, struct specs tensors,
                           struct error *error)
{
    if (tables.count < 1 || tables.count > TABLES_MAX || tensors.count > TENSORS_MAX) {
        return FAIL(error, STATUS_INVALID, "a model has 1 to %d tables, and up to %d tensors",
                    TABLES_MAX, TENSORS_MAX);
    }
    bool ok = true;
    for (const struct sounder_spec *spec = tables.items; ok && schema->table_count < tables.count;
         spec++) {
        struct table_spec *table = &schema->tables[schema->table_count++];
        *table = (struct table_spec){"", spec->columns, {spec->center, spec->radius}};
        ok = copy_name(table->name, spec, error);
    }
    for (const struct sounder_spec *spec = tensors.items;
         ok && schema->tensor_count < tensors.count; spec++) {
        struct tensor_spec *tensor = &schema->tensors[schema->tensor_count++];
        *tensor = (struct tensor_spec){"",
                                       spec->rows,
                                       spec->columns,
                                       {spec->center, spec->radius},
                                       spec->columns ? TENSOR_WEIGHT : TENSOR_BIAS};
        ok = copy_name(tensor->name, spec, error) &&
             ((spec->rows > 0 && !is_reserved(spec->name)) ||
              FAIL(error, STATUS_INVALID, "the tensor %s has no rows, or a name that exports need",
                   spec->name));
    }
    return ok && schema_check(schema, error);
}

struct session *session_create(const struct options *options, struct specs tables,
                               struct specs tensors, struct error *error)
{
    struct session *session = allocate(1, sizeof *session, error);
    if (!session) {
        return NULL;
    }
    struct setup *setup = &session->setup;
    setup->own_job = options->job;
    setup->job = &setup->own_job;
    setup->slices_given = options_given(options, "slices") || setup->job->cluster.mode != MODE_SYNC;
    setup_set_slices(setup, setup->job->cluster.slices);
    job_control_init(&session->control, setup->job);
    model_init_empty(&setup->model, &setup->job->model, &setup->job->optimizer);
    if (!add_parameters(&setup->model.schema, tables, tensors, error) ||
        !(session->start.position.features = own_model_format(session_schema(session), error))) {
        free(session);
        return NULL;
    }
    return session;
}

/* A resumed job keeps its slice count, so the tables are declared only now. */
static bool declare_tables(struct session *session, struct error *error)
{
    struct setup *setup = &session->setup;
    struct position *start = &session->start.position;
    start->slices = start->slices ? start->slices : setup->job->cluster.slices;
    setup_set_slices(setup, start->slices);
    model_place_schedule(
        &setup->model, 0,
        schedule_needs_total_steps(&setup->job->optimizer) ? setup->job->training.steps : 0);
    if (start->slices < setup->job->cluster.trainers) {
        return FAIL(error, STATUS_REFUSED,
                    "the checkpoint has fewer slices than there are trainers");
    }
    return job_control_declare(&session->control, setup->job, &setup->model.schema,
                               &session->client, error);
}

static bool check_saved(const struct session *session, const char *declared, struct error *error)
{
    const char *text = session->start.position.features;
    struct model saved;
    model_init_empty(&saved, &session->setup.job->model, &session->setup.job->optimizer);
    if (text != declared &&
        ((!own_model_is_described(text) &&
          !FAIL(error, STATUS_REFUSED, "it is of one of Sounder's own models")) ||
         !own_model_parse(&saved.schema, text, error) ||
         !schema_match(&saved.schema, session_schema(session), error))) {
        return FAIL_WITHIN(error, "the checkpoint in %s is of another job",
                           session->setup.job->saving.checkpoints);
    }
    return true;
}

static bool load_init_params(struct session *session, struct error *error)
{
    struct init_params params;
    bool ok = init_params_open(&params, session->setup.job->saving.init_params, error) &&
              init_params_match(&params, session_schema(session), error) &&
              init_params_load(&params, session_schema(session), session->client, error);
    init_params_close(&params);
    return ok;
}

static bool load(struct session *session, struct error *error)
{
    const struct job *job = session->setup.job;
    const char *declared = session->start.position.features;
    bool resumes = false;
    session->client = job_control_connect(&session->control, job, error);
    if (!session->client) {
        return false;
    }
    if (job->saving.checkpoints) {
        TRY(resume_find(&session->setup, session->client, &session->start, &resumes, error));
    }
    TRY(check_saved(session, declared, error));
    TRY(declare_tables(session, error));
    return resumes ? resume_restore(&session->start, session->client, error)
                   : !job->saving.init_params || load_init_params(session, error);
}

static bool meet_cluster(struct session *session, struct error *error)
{
    const struct job *job = session->setup.job;
    char hash[24];
    text_format(hash, sizeof hash, "hash %08x",
                (unsigned)hash_string(session->start.position.features, 0));
    signature_of_job(&session->signature, job);
    signature_add(&session->signature, "the list of tables and tensors", hash);
    struct member_config config = {.cluster = &job->cluster,
                                   .saves = job->saving.checkpoints != NULL,
                                   .role = SOUNDER__ROLE__ROLE_TRAINER,
                                   .id = (uint32_t)job->cluster.trainer_id,
                                   .coordinator = job->cluster.endpoints.items[0],
                                   .signature = &session->signature,
                                   .kernels = "",
                                   .meter = &session->control.meter,
                                   .loads = job->cluster.trainer_id == 0};
    struct member *member = session->control.member = member_create(&config, error);
    bool under_way = false;
    if (!member) {
        return false;
    }
    if (config.loads) {
        TRY(member_await_all_joined(member, &under_way, error));
    }
    if (config.loads && !under_way) {
        TRY(load(session, error));
        member_report_loaded(member, &session->start.position);
    }
    struct arrival arrival = {0};
    bool ok = member_await_start(member, &session->start.position, &arrival, error) &&
              (session->client || declare_tables(session, error));
    session->finished = arrival.late;
    return ok;
}

bool session_join(struct session *session, struct sounder_place *place, struct error *error)
{
    struct setup *setup = &session->setup;
    const struct job *job = setup->job;
    struct manifest *start = &session->start;
    TRY((job->cluster.endpoints.count > 0 ? meet_cluster : load)(session, error));
    TRY(training_log_init(&session->log, job, NULL, start, job_control_deadline(&session->control),
                          error));
    if (job->cluster.trainer_id == 0 && job->saving.checkpoints) {
        TRY(saver_init(&session->saver, setup, &session->control, session->client,
                       &start->validation, start->id ? start : NULL, error));
    }
    *place = (struct sounder_place){start->position.steps, (uint32_t)job->cluster.slices,
                                    (uint32_t)setup->slices.begin,
                                    (uint32_t)session_own_slices(session), session->finished};
    return transfer_init(session, error);
}

void session_destroy(struct session *session)
{
    if (!session) {
        return;
    }
    if (!session->finished) {
        job_control_end(&session->control, EXIT_RETRY, "the program left without finishing");
    } else if (session->setup.job->cluster.trainer_id == 0) {
        job_control_end(&session->control, EXIT_DONE, "done");
    }
    transfer_close(session);
    saver_close(&session->saver);
    training_log_close(&session->log);
    client_destroy(session->client);
    member_destroy(session->control.member);
    free(session);
}
