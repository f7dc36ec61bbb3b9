#include "trainer/session/setup.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/data/features/feature_schema_json.h"
#include "common/model/backend/backend.h"
#include "common/model/backend/device.h"
#include "common/options/job_signature.h"
#include "common/options/value.h"

static bool check_pipes(const struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    const char *pipe = setup->train.pipe;
    if (setup->dev.pipe) {
        return FAIL(error, STATUS_INVALID, "%s can be read only once, so it cannot be --dev",
                    files_display_name(setup->dev.pipe));
    }
    if (!pipe) {
        return true;
    }
    const char *name = files_display_name(pipe);
    if (schedule_needs_total_steps(&job->optimizer) && job->training.steps == UNSET) {
        return FAIL(error, STATUS_INVALID,
                    "%s cannot be counted ahead, so this schedule needs --steps", name);
    }
    if (job->training.epochs > 1) {
        return FAIL(error, STATUS_INVALID, "%s can be read only once, so --epochs must be 1", name);
    }
    if (job->cluster.trainers > 1 && job->data.split != SPLIT_NONE) {
        return FAIL(error, STATUS_INVALID,
                    "trainers cannot share %s; use one trainer, or give each its own data with "
                    "--split none",
                    name);
    }
    if (setup->test.pipe && strcmp(setup->test.pipe, pipe) == 0) {
        return FAIL(error, STATUS_INVALID, "%s cannot be both --train and --test", name);
    }
    return true;
}

static bool check_outputs(const struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    enum {
        INPUTS = 2
    };
    const char *files[][2] = {{"--config", job->config},
                              {"--init-params", job->saving.init_params},
                              {"--summary", job->reporting.summary},
                              {"--loss-log", job->reporting.loss_log},
                              {"--report", job->reporting.report},
                              {"--curves", job->reporting.curves},
                              {"--bad-lines-file", job->data.bad_lines_file},
                              {"--save-baseline", job->tool.save_baseline}};
    for (size_t i = INPUTS; job->cluster.trainer_id == 0 && i < COUNT_OF(files); i++) {
        const char *flag = files[i][0];
        const char *path = files[i][1];
        if (!path) {
            continue;
        }
        if (files_include(&setup->train, path) || files_include(&setup->dev, path) ||
            files_include(&setup->test, path)) {
            return FAIL(error, STATUS_INVALID, "%s would overwrite %s, which is read as data", flag,
                        path);
        }
        for (size_t j = 0; j < i; j++) {
            if (files[j][1] && output_is_same(files[j][1], path)) {
                return FAIL(error, STATUS_INVALID, "%s would overwrite %s, which is %s", flag, path,
                            files[j][0]);
            }
        }
        if (!output_check(path, error)) {
            return FAIL_WITHIN(error, "%s", flag);
        }
    }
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
    if (!files_find(&setup->dev, &job->data.dev, job->data.pipe_command, error)) {
        return FAIL_WITHIN(error, "--dev");
    }
    if (job->data.test.count == 0 &&
        (job->evaluation.min_auc > 0 || job->evaluation.min_calibration > 0 ||
         job->evaluation.max_calibration > 0)) {
        return FAIL(error, STATUS_INVALID, "a gate on the AUC or the calibration needs --test");
    }
    if (job->evaluation.max_calibration > 0 &&
        job->evaluation.min_calibration > job->evaluation.max_calibration) {
        return FAIL(error, STATUS_INVALID, "--min-calibration is above --max-calibration");
    }
    if (job->data.dev.count == 0 && job->launch.do_val && job_is_steered(job)) {
        return FAIL(error, STATUS_INVALID, "--early-stop and --lr-schedule plateau need --dev");
    }
    if (job->cluster.trainer_id == 0 &&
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
    return job->cluster.trainer_id != 0 || examples == 0 ||
           (setup->window = progressive_window_create(examples, error));
}

bool setup_check_place(const struct job *job, struct error *error)
{
    if (job->cluster.trainer_id >= job->cluster.trainers) {
        return FAIL(error, STATUS_INVALID, "--trainer-id %u needs --trainers of at least %u",
                    (unsigned)job->cluster.trainer_id, (unsigned)job->cluster.trainer_id + 1);
    }
    if (job->cluster.trainers != 1 && job->cluster.endpoints.count == 0) {
        return FAIL(error, STATUS_INVALID,
                    "several trainers need pservers to meet at: give --endpoints");
    }
    return true;
}

bool setup_init(struct setup *setup, const struct job *job, struct error *error)
{
    *setup = (struct setup){.job = &setup->own_job, .own_job = *job};
    setup_set_slices(setup, job->cluster.slices);
    if (job->cluster.mode == MODE_ASYNC && job->communicator.fake_rpc && job->saving.checkpoints) {
        return FAIL(error, STATUS_INVALID,
                    "--fake-rpc learns nothing, so it cannot have --checkpoints");
    }

    setup->bad_lines = allocate(1, sizeof *setup->bad_lines, error);
    if (!setup->bad_lines) {
        return false;
    }
    setup->bad_lines->path = job->data.bad_lines_file;
    TRY(bad_limit_parse(&setup->bad_lines->limit, job->data.max_bad_lines, error));
    TRY(find_data(setup, error));
    TRY(check_pipes(setup, error));
    TRY(check_outputs(setup, error));
    return open_window(setup, error);
}

bool setup_adopt_features(struct setup *setup, const char *text, struct error *error)
{
    model_close(&setup->model);
    feature_schema_close(&setup->features);
    if (!text) {
        return FAIL(error, STATUS_FAILED, "trainer 0 has not described the columns");
    }
    TRY(feature_schema_parse(&setup->features, text, error));
    TRY(feature_schema_take_hints(&setup->features, &setup->job->columns, error));
    TRY(feature_schema_group_by(&setup->features, setup->job->evaluation.group_by, error));
    return model_init(&setup->model, &setup->job->model, &setup->job->optimizer, &setup->features,
                      error);
}

void setup_set_slices(struct setup *setup, uint64_t slices)
{
    struct job *job = &setup->own_job;
    job->cluster.slices = slices;
    setup->slices = shard_range(
        (struct shard){(uint32_t)job->cluster.trainer_id, (uint32_t)job->cluster.trainers}, slices);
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

void setup_saved_signature(const struct setup *setup, struct config_signature *signature)
{
    signature_of_job(signature, setup->job);
    add_files(signature, "--dev", &setup->dev);
    add_files(signature, "--train", &setup->train);
}

/* Trainers that split different files among them would each skip examples that no other reads. */
void setup_signature(const struct setup *setup, struct config_signature *signature)
{
    setup_saved_signature(setup, signature);
    signature->count -= setup->job->data.split == SPLIT_NONE;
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
    return has_data && setup_batches_done(setup, start) < setup->job->training.steps;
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
        .own_batches = sync ? 0 : job->training.steps - setup_batches_done(setup, start)};
}

const char *setup_pipe(const struct setup *setup)
{
    return setup->train.pipe ? setup->train.pipe : setup->test.pipe;
}

static struct value_text mode_name(const struct job *job)
{
    return value_format(option_find(span_of("mode")), job);
}

static void warn_of_idle_options(const struct options *options)
{
    const struct job *job = &options->job;
    char idle[ERROR_MESSAGE_BYTES] = "";
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->modes && !(option->modes >> job->cluster.mode & 1) &&
            options_given(options, option->name)) {
            text_append(idle, sizeof idle, "%s--%s", *idle ? ", " : "", option->name);
        }
    }
    if (*idle) {
        log_warning("no effect in %s mode (see --mode): %s", mode_name(job).text, idle);
    }
    if (job->cluster.mode == MODE_ASYNC && job->communicator.fake_rpc) {
        log_warning("--fake-rpc: no gradient is sent, so nothing is learnt");
    }
    if (job->evaluation.validation_steps != UNSET && job->data.dev.count == 0 &&
        job->launch.do_val) {
        log_warning("--validation-steps has no effect without --dev");
    }
    if ((job->model.dropout > 0 || job->model.batch_norm) &&
        (strcmp(job->model.name, "lr") == 0 || strcmp(job->model.name, "fm") == 0 ||
         strcmp(job->model.name, "ctr") == 0)) {
        log_warning("--dropout and --batch-norm have no effect on the %s model", job->model.name);
    }
    if (job->cluster.pservers > 0 && job->cluster.endpoints.count == 0) {
        log_warning(
            "only sounder run starts --pservers; with no --endpoints this trainer works alone");
    }
}

void setup_describe(const struct setup *setup, const struct options *options)
{
    const struct job *job = setup->job;
    bool bf16 = job->model.precision == PRECISION_BF16;
    char batch[256];
    if (job->cluster.mode == MODE_SYNC) {
        text_format(batch, sizeof batch, "a step, in %" PRIu64 " slice%s of %.6g, %zu of them here",
                    job->cluster.slices, text_plural(job->cluster.slices),
                    (double)job->training.batch_size / (double)job->cluster.slices,
                    setup->slices.end - setup->slices.begin);
    } else {
        text_format(batch, sizeof batch, "a batch, on %" PRIu64 " thread%s here",
                    job->cluster.threads, text_plural(job->cluster.threads));
    }
    log_info("%s mode: %" PRIu64 " example%s %s; %s%s", mode_name(job).text,
             job->training.batch_size, text_plural(job->training.batch_size), batch,
             device_kernels().text, bf16 && device_multiplies_bf16() ? ", bf16 products" : "");
    if (bf16 && !device_multiplies_bf16()) {
        log_warning("--precision bf16: these kernels lack AVX-512 BF16, so the arithmetic is fp32");
    }
    if (job->cluster.trainer_id == 0) {
        warn_of_idle_options(options);
    }
    for (const struct option *option = OPTIONS;
         job->reporting.verbose && option < OPTIONS + OPTION_COUNT; option++) {
        if (options_given(options, option->name)) {
            log_info("--%s is %s", option->name, options->settings[option - OPTIONS].text);
        }
    }
}
