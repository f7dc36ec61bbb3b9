#include "trainer/session/session.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "trainer/comm/geo.h"
#include "trainer/loop/supervisor.h"
#include "trainer/loop/sync.h"
#include "trainer/session/finish.h"
#include "trainer/session/init_loader.h"
#include "trainer/session/input_schema.h"
#include "trainer/session/resume.h"
#include "trainer/session/warm_start.h"

struct work {
    const struct options *options;
    struct setup *setup;
    struct job_control *control;
    struct schema schema; /* as the servers know it */

    struct client *client;
    struct manifest start; /* other trainers than 0 know only its position */
    bool resumes;
    struct arrival arrival;
    struct position end;
    struct saver saver;
    struct validator validator;
    struct training_log log;
};

/* A resumed job keeps its slice count and its layout, so the tables are declared only now. */
static bool declare_tables(struct work *work, struct error *error)
{
    struct setup *setup = work->setup;
    struct job_control *control = work->control;
    if (work->start.position.slices) {
        setup_set_slices(setup, work->start.position.slices);
    }
    work->start.position.slices = setup->job->cluster.slices;
    model_place_schedule(&setup->model, work->start.position.earlier_steps,
                         work->start.position.total_steps);
    work->schema = setup->job->cluster.mode == MODE_GEO ? geo_shared_schema(&setup->model.schema)
                                                        : setup->model.schema;

    return job_control_declare(control, setup->job, &work->schema, &work->client, error);
}

static bool load(struct work *work, struct input_schema *input, struct error *error)
{
    struct setup *setup = work->setup;
    const struct job *job = setup->job;
    struct job_control *control = work->control;
    work->client = job_control_connect(control, job, error);
    if (!work->client) {
        return false;
    }
    if (job->saving.checkpoints) {
        TRY(resume_find(setup, work->client, &work->start, &work->resumes, error));
    }
    if (job->saving.continue_from) {
        TRY(warm_start_find(setup, work->client, work->resumes, &work->start.position,
                            &input->continued, error));
    }
    TRY(input_schema_choose(input, setup, &work->start, work->resumes,
                            job_control_deadline(control), error));
    TRY(declare_tables(work, error));
    TRY(validator_init(&work->validator, setup, control, work->client, &work->schema,
                       &work->start.validation, error));
    if (work->resumes) {
        return resume_restore(&work->start, work->client, error);
    }
    if (input->continued) {
        return warm_start_load(setup, work->client, &work->start.position, input->continued, error);
    }
    return !job->saving.init_params ||
           init_params_load(&input->init_params, &work->schema, work->client, error);
}

/* Trainer 0 settles the model and gives the pservers their starting weights, while the others wait.
 */
static bool prepare(struct work *work, struct error *error)
{
    struct member *member = work->control->member;
    struct input_schema input = {0};
    bool under_way = false;
    bool ok = input_schema_infer(&input, work->setup, job_control_deadline(work->control), error) &&
              (!member || member_await_all_joined(member, &under_way, error)) &&
              (under_way || load(work, &input, error));
    input_schema_close(&input);
    if (ok && !under_way) {
        work->control->meter = (struct meter){0};
        if (member) {
            member_report_loaded(member, &work->start.position);
        }
    }
    return ok;
}

static bool train_in_sync(struct work *work, bool trains, struct error *error)
{
    struct member *member = work->control->member;
    if (trains && !sync_train(work->setup, work->client, job_control_deadline(work->control),
                              &work->saver, &work->validator, &work->log, error)) {
        return false;
    }
    work->end = work->log.position;
    TRY(validator_run(&work->validator, &work->saver, &work->log, &work->end, error));
    if (member) {
        member_report_trained(member);
    }
    return !member || member_await_all_trained(member, false, error);
}

static bool train(struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    struct training_log *log = &work->log;
    bool trains = !work->arrival.late && !work->validator.stops &&
                  setup_has_work(setup, &work->start.position);
    if (!trains && work->resumes) {
        log_warning("the checkpoint has reached %s, so nothing is trained here",
                    work->validator.stops ? "--early-stop" : "--epochs or --steps");
    }
    bool ok = training_log_init(log, setup->job, setup->window, &work->start,
                                job_control_deadline(work->control), error) &&
              (setup->job->cluster.mode == MODE_SYNC
                   ? train_in_sync(work, trains, error)
                   : supervisor_run(setup, work->client, work->control, &work->saver,
                                    &work->validator, log, trains, &work->end, error));
    return ok && training_log_sync(log, error);
}

static bool is_between_epochs(const struct setup *setup, const struct position *start)
{
    bool between = true;
    for (size_t slice = setup->slices.begin; slice < setup->slices.end; slice++) {
        struct data_offset offset = position_offset(start, slice);
        between &=
            offset.round == 0 && offset.epoch == position_offset(start, setup->slices.begin).epoch;
    }
    return between;
}

static bool take_up_data(const struct work *work, struct error *error)
{
    const struct setup *setup = work->setup;
    const char *pipe = setup->train.pipe;
    bool takes_over = work->arrival.replaces && !work->arrival.late;
    if (pipe && takes_over) {
        return FAIL(error, STATUS_FAILED,
                    "it cannot take over from the trainer that died, since %s cannot be read again",
                    files_display_name(pipe));
    }
    if (takes_over) {
        log_info("taking over from the trainer that died, after its batch %" PRIu64,
                 setup_batches_done(setup, &work->start.position));
    }
    if (pipe && !is_between_epochs(setup, &work->start.position)) {
        return FAIL(error, STATUS_REFUSED,
                    "the checkpoint is part way through %s, which cannot be read again; "
                    "--continue-from can start a new job from it",
                    files_display_name(pipe));
    }
    return true;
}

static bool take_part(struct work *work, struct error *error)
{
    const struct job *job = work->setup->job;
    struct member *member = work->control->member;
    bool leads = job->cluster.trainer_id == 0;

    if (leads) {
        TRY(prepare(work, error));
    }
    if (member) {
        TRY(member_await_start(member, &work->start.position, &work->arrival, error));
    }
    if (work->arrival.late && !leads) {
        log_info("an earlier process finished this share, so this one has nothing left to do");
        return true;
    }
    if (!work->client) {
        TRY(setup_adopt_features(work->setup, work->start.position.features, error));
        TRY(declare_tables(work, error));
        TRY(validator_init(&work->validator, work->setup, work->control, work->client,
                           &work->schema, NULL, error));
    }
    TRY(take_up_data(work, error));
    if (leads && job->saving.checkpoints) {
        TRY(saver_init(&work->saver, work->setup, work->control, work->client,
                       &work->validator.state, work->resumes ? &work->start : NULL, error));
    }
    atomic_store(&work->control->saves_on_stop, leads && job->saving.checkpoints);
    TRY(train(work, error));
    return !leads ||
           finish_job(&(struct finish){work->options, work->setup, work->control, work->client,
                                       &work->saver, &work->validator, &work->log, &work->end},
                      error);
}

bool work_through_job(const struct options *options, struct setup *setup,
                      struct job_control *control, struct error *error)
{
    struct work work = {options, setup, .control = control};
    bool ok = take_part(&work, error);
    if (!ok) {
        job_control_fail(control, error); /* so that a save in progress stops waiting */
    }
    saver_close(&work.saver);
    validator_close(&work.validator);
    training_log_close(&work.log);
    client_destroy(work.client);
    return ok;
}
