#include "trainer/session/setup.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/checkpoint/file_format.h"
#include "common/data/features/feature_schema_json.h"
#include "common/options/job_signature.h"
#include "trainer/session/option_checks.h"

static bool hold_out_dev(struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    if (job->data.dev.count > 0) {
        return FAIL(error, STATUS_INVALID, "--dev and --dev-share both give dev data; choose one");
    }
    if (setup->train.pipe) {
        return FAIL(error, STATUS_INVALID,
                    "%s can be read only once, so --dev-share cannot be taken from it; give --dev",
                    files_display_name(setup->train.pipe));
    }
    if (job->data.split == SPLIT_NONE && job->cluster.trainers > 1) {
        return FAIL(error, STATUS_INVALID,
                    "--dev-share needs all trainers to have the same --train, and with --split "
                    "none each has its own; give --dev");
    }
    if (job->launch.do_val) {
        TRY(files_find(&setup->dev, &job->data.train, job->data.pipe_command, error));
    }
    setup->train.holdout = (struct holdout){job->data.dev_share, job->model.seed, false};
    setup->dev.holdout = (struct holdout){job->data.dev_share, job->model.seed, true};
    return true;
}

static bool find_data(struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    if (!files_find(&setup->train, &job->data.train, job->data.pipe_command, error)) {
        return FAIL_WITHIN(error, "--train");
    }
    if (setup->train.paths.count == 0 && job->training.steps != 0) {
        return FAIL(error, STATUS_INVALID, "--train is needed: the data to train on");
    }
    if (job->data.dev_share > 0) {
        TRY(hold_out_dev(setup, error));
    } else if (!files_find(&setup->dev, &job->data.dev, job->data.pipe_command, error)) {
        return FAIL_WITHIN(error, "--dev");
    }
    if (setup_may_lead(setup) &&
        !files_find(&setup->test, &job->data.test, job->data.pipe_command, error)) {
        return FAIL_WITHIN(error, "--test");
    }
    return true;
}

static bool open_window(struct setup *setup, struct error *error)
{
    enum {
        PIPE_WINDOW = 100000
    };
    const struct job *job = setup->job;
    uint64_t examples = job->evaluation.progressive_window != UNSET
                            ? job->evaluation.progressive_window
                        : setup->train.pipe ? PIPE_WINDOW
                                            : 0;
    return !setup_is_chief(setup) || examples == 0 ||
           (setup->window = progressive_window_create(examples, error));
}

void setup_init_own(struct setup *setup, const struct job *job)
{
    *setup = (struct setup){
        .job = &setup->own_job, .own_job = *job, .assignment = assignment_first(&job->cluster)};
    setup_set_slices(setup, job->cluster.slices);
    model_init_empty(&setup->model, &job->model, &job->optimizer);
}

/* A trainer that is only to save must not fail for want of the first chief's files. */
static void drop_outputs(struct job *job)
{
    struct reporting_settings *reporting = &job->reporting;
    job->data.test = (struct strings){0};
    job->evaluation.min_auc = job->evaluation.min_calibration = job->evaluation.max_calibration = 0;
    job->saving.export = NULL;
    job->saving.publish = NULL;
    reporting->summary = reporting->report = reporting->curves = reporting->tensorboard = NULL;
    if (reporting->loss_log && access(reporting->loss_log, W_OK) != 0) {
        reporting->loss_log = NULL;
    }
}

bool setup_init(struct setup *setup, const struct job *job, struct assignment assignment,
                struct error *error)
{
    setup_init_own(setup, job);
    setup->assignment = assignment;
    setup_set_slices(setup, job->cluster.slices);
    if (assignment.only_saves) {
        drop_outputs(&setup->own_job);
    }

    setup->bad_lines = allocate(1, sizeof *setup->bad_lines, error);
    if (!setup->bad_lines) {
        return false;
    }
    setup->bad_lines->path = job->data.bad_lines_file;
    TRY(bad_limit_parse(&setup->bad_lines->limit, job->data.max_bad_lines, error));
    /* After a handover the job has its model, whatever has become of the file. */
    if (model_is_file(&job->model) && setup_may_lead(setup) && !assignment.hands_over) {
        TRY(model_init_from_file(&setup->model, &job->model, &job->optimizer,
                                 &setup->features.inputs, error));
    }
    TRY(find_data(setup, error));
    TRY(option_checks_run(setup, error));
    return open_window(setup, error);
}

bool setup_adopt_features(struct setup *setup, const char *text, struct error *error)
{
    if (setup->own_model) {
        return true;
    }
    model_close(&setup->model);
    feature_schema_close(&setup->features);
    if (!text) {
        return FAIL(error, STATUS_FAILED, "the chief has not described the columns");
    }
    TRY(feature_schema_parse(&setup->features, text, error));
    TRY(feature_schema_take_hints(&setup->features, &setup->job->columns, error));
    TRY(feature_schema_group_by(&setup->features, setup->job->evaluation.group_by, error));
    return model_init(&setup->model, &setup->job->model, &setup->job->optimizer, &setup->features,
                      error);
}

void setup_set_slices(struct setup *setup, uint64_t slices)
{
    setup->own_job.cluster.slices = slices;
    setup->slices = assignment_slices(&setup->assignment, slices);
}

void setup_close(struct setup *setup)
{
    model_close(&setup->model);
    files_close(&setup->train);
    files_close(&setup->dev);
    files_close(&setup->test);
    feature_schema_close(&setup->features);
    free(setup->bad_lines);
    progressive_window_destroy(setup->window);
}

static void add_files(struct config_signature *signature, const char *name,
                      const struct data_files *files)
{
    char value[SIGNATURE_VALUE_BYTES];
    text_format(value, sizeof value, "%zu file%s, %" PRIu64 " bytes, hash %08x", files->paths.count,
                text_plural(files->paths.count), files->bytes, (unsigned)files->fingerprint);
    signature_add(signature, name, value);
}

uint64_t setup_saved_format(const struct setup *setup)
{
    return file_format_for(&setup->model.schema, feature_schema_needs_format_2(&setup->features));
}

void setup_saved_signature(const struct setup *setup, struct config_signature *signature)
{
    signature_of_job(signature, setup->job);
    add_files(signature, "--dev", &setup->dev);
    add_files(signature, "--train", &setup->train);
}

void setup_signature(const struct setup *setup, struct config_signature *signature)
{
    signature_of_job(signature, setup->job);
    if (setup->own_model) {
        char hash[24];
        text_format(hash, sizeof hash, "hash %08x", (unsigned)hash_string(setup->own_model, 0));
        signature_add(signature, "the list of tables and tensors", hash);
    }
}

uint64_t setup_steps_of_slice(const struct setup *setup, uint64_t steps, uint64_t slices,
                              size_t slice)
{
    uint32_t trainers = (uint32_t)setup->job->cluster.trainers;
    struct range own = {0};
    for (uint32_t t = 0; slice >= own.end; t++) {
        own = shard_range((struct shard){t, trainers}, slices);
    }
    uint64_t count = own.end - own.begin;
    return steps / count + (slice - own.begin < steps % count);
}

uint64_t setup_batches_allowed(const struct setup *setup)
{
    const struct job *job = setup->job;
    uint64_t steps = job->training.steps;
    if (job->cluster.mode == MODE_SYNC || steps > UNSET / SLICES_MAX) {
        return steps;
    }
    uint64_t allowed = 0;
    for (size_t slice = setup->slices.begin; slice < setup->slices.end; slice++) {
        allowed += setup_steps_of_slice(setup, steps, job->cluster.slices, slice);
    }
    return allowed;
}

uint64_t setup_batches_done(const struct setup *setup, const struct position *position)
{
    uint64_t batches = 0;
    for (size_t slice = setup->slices.begin; slice < setup->slices.end; slice++) {
        batches += position_offset(position, slice).batches;
    }
    return setup->job->cluster.mode == MODE_SYNC ? position->steps : batches;
}

bool setup_has_work(const struct setup *setup, const struct position *start)
{
    bool has_data = false;
    for (size_t slice = setup->slices.begin; slice < setup->slices.end; slice++) {
        has_data |= position_offset(start, slice).epoch < setup->job->training.epochs;
    }
    return has_data && setup_batches_done(setup, start) < setup_batches_allowed(setup);
}

struct data_plan setup_training_plan(const struct setup *setup, const struct position *start)
{
    const struct job *job = setup->job;
    bool sync = job->cluster.mode == MODE_SYNC;
    return (struct data_plan){
        .files = &setup->train,
        .features = &setup->features,
        .bad_lines = setup->bad_lines,
        .split = (enum split)job->data.split,
        .slices = (uint32_t)job->cluster.slices,
        .own = setup->slices,
        .batch_size = job->training.batch_size * (sync ? 1 : job->cluster.slices),
        .epochs = job->training.epochs,
        .start = start,
        .shuffle_window = job->data.shuffle ? job->data.shuffle_window : 0,
        .seed = job->model.seed,
        .dropped_share = 1 - job->data.negative_sample_rate,
        .own_batches = sync ? 0 : setup_batches_allowed(setup) - setup_batches_done(setup, start)};
}

struct training_log_config setup_log_config(const struct setup *setup)
{
    return (struct training_log_config){.reporting = &setup->job->reporting,
                                        .training = &setup->job->training,
                                        .bad_limit =
                                            setup->bad_lines ? &setup->bad_lines->limit : NULL,
                                        .window = setup->window,
                                        .is_chief = setup_is_chief(setup),
                                        .is_sync = setup->job->cluster.mode == MODE_SYNC};
}

const char *setup_pipe(const struct setup *setup)
{
    return setup->train.pipe ? setup->train.pipe : setup->test.pipe;
}
