#include "trainer/session/option_checks.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/checkpoint/export.h"
#include "common/model/backend/device.h"
#include "common/options/no_effect.h"
#include "common/options/value.h"
#include "trainer/session/model_checks.h"

bool option_checks_place(const struct cluster_settings *cluster, struct error *error)
{
    if (cluster->trainer_id >= cluster->trainers) {
        return FAIL(error, STATUS_INVALID, "--trainer-id %u needs --trainers of at least %u",
                    (unsigned)cluster->trainer_id, (unsigned)cluster->trainer_id + 1);
    }
    if (cluster->trainers != 1 && cluster->endpoints.count == 0) {
        return FAIL(error, STATUS_INVALID,
                    "several trainers need pservers to meet at: give --endpoints");
    }
    return true;
}

static bool check_min_trainers(const struct job *job, struct error *error)
{
    if (job->cluster.min_trainers != UNSET && job->cluster.min_trainers > job->cluster.trainers) {
        return FAIL(error, STATUS_INVALID, "--min-trainers is above --trainers, which is %u",
                    (unsigned)job->cluster.trainers);
    }
    if (cluster_is_elastic(&job->cluster) && job->data.split == SPLIT_NONE) {
        return FAIL(error, STATUS_INVALID,
                    "with --split none each trainer has data of its own, which cannot pass to "
                    "another; leave out --min-trainers, or give all trainers the same --train");
    }
    return true;
}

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

static bool starts_a_table(const struct model *model, const char *path)
{
    bool found = false;
    for (size_t t = 0; t < model->table_sources.count; t++) {
        found |= *model->table_sources.items[t] &&
                 output_is_same(model_source_path(model, t).text, path);
    }
    return found;
}

bool option_checks_output(const char *files[][2], size_t i, bool is_data, struct error *error)
{
    const char *flag = files[i][0];
    const char *path = files[i][1];
    if (!path) {
        return true;
    }
    if (is_data) {
        return FAIL(error, STATUS_INVALID, "%s would overwrite %s, which is read as data", flag,
                    path);
    }
    for (size_t j = 0; j < i; j++) {
        if (files[j][1] && output_is_same(files[j][1], path)) {
            return FAIL(error, STATUS_INVALID, "%s would overwrite %s, which is %s", flag, path,
                        files[j][0]);
        }
    }
    return output_check(path, error) || FAIL_WITHIN(error, "%s", flag);
}

static bool check_outputs(const struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    enum {
        INPUTS = 3
    };
    const char *files[][2] = {{"--config", job->config},
                              {"--model", model_is_file(&job->model) ? job->model.name : NULL},
                              {"--init-params", job->saving.init_params},
                              {"--export", job->saving.export},
                              {"--summary", job->reporting.summary},
                              {"--loss-log", job->reporting.loss_log},
                              {"--report", job->reporting.report},
                              {"--curves", job->reporting.curves},
                              {"--bad-lines-file", job->data.bad_lines_file},
                              {"--save-baseline", job->tool.save_baseline}};
    for (size_t i = INPUTS; setup_may_lead(setup) && i < COUNT_OF(files); i++) {
        const char *path = files[i][1];
        bool is_data =
            path && (files_include(&setup->train, path) || files_include(&setup->dev, path) ||
                     files_include(&setup->test, path) || starts_a_table(&setup->model, path));
        TRY(option_checks_output(files, i, is_data, error));
    }
    return !setup_may_lead(setup) || !job->saving.export ||
           export_check_path("--export", job->saving.export, error);
}

bool option_checks_run(const struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    const struct evaluation_settings *gates = &job->evaluation;
    if (job->tool.automatic) {
        return FAIL(error, STATUS_INVALID,
                    "only sounder run does --auto; give the job file that it prints to this "
                    "command");
    }
    if (job->cluster.mode == MODE_ASYNC && job->communicator.fake_rpc && job->saving.checkpoints) {
        return FAIL(error, STATUS_INVALID,
                    "--fake-rpc learns nothing, so it cannot have --checkpoints");
    }
    const struct saving_settings *saving = &job->saving;
    if (saving->publish && saving->checkpoints &&
        (strcmp(saving->publish, saving->checkpoints) == 0 ||
         output_is_same(saving->publish, saving->checkpoints))) {
        return FAIL(error, STATUS_INVALID,
                    "--publish and --checkpoints each need a folder of their own");
    }
    if (job->data.test.count == 0 && evaluation_has_gates(gates)) {
        return FAIL(error, STATUS_INVALID, "a gate on the AUC or the calibration needs --test");
    }
    if (gates->max_calibration > 0 && gates->min_calibration > gates->max_calibration) {
        return FAIL(error, STATUS_INVALID, "--min-calibration is above --max-calibration");
    }
    if (!data_has_dev(&job->data) && job->launch.do_val && job_is_steered(job)) {
        return FAIL(error, STATUS_INVALID,
                    "--early-stop and --lr-schedule plateau need --dev or --dev-share");
    }
    if (!model_is_file(&job->model) &&
        (gates->metric_head || metric_lead((enum metric)gates->metric) != METRIC_AUC)) {
        return FAIL(error, STATUS_INVALID,
                    "%s needs a model file; a built-in model has one head, which is binary",
                    gates->metric_head ? "--metric-head" : "this --metric");
    }
    TRY(setup->model.heads.count == 0 || model_checks_run(&setup->model, job, error));
    TRY(check_min_trainers(job, error));
    TRY(check_pipes(setup, error));
    return check_outputs(setup, error);
}

static struct value_text mode_name(const struct job *job)
{
    return value_format(option_find(span_of("mode")), job);
}

void option_checks_describe(const struct setup *setup, const struct options *options)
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
    /* The sounder command that started this trainer has done so, knowing each value's origin. */
    if (job->cluster.trainer_id == 0 && job->cluster.recoveries == 0 &&
        !options_given(options, "parent-pid")) {
        no_effect_warn(options, "trainer");
    }
    if (setup_is_chief(setup) && job->cluster.mode == MODE_ASYNC && job->communicator.fake_rpc) {
        log_warning("--fake-rpc: no gradient is sent, so nothing is learnt");
    }
    if (setup_is_chief(setup) && setup->model.heads.count > 0) {
        model_checks_warn(&setup->model, &setup->features.inputs);
    }
    for (const struct option *option = OPTIONS;
         job->reporting.verbose && option < OPTIONS + OPTION_COUNT; option++) {
        if (options_given(options, option->name)) {
            log_info("--%s is %s", option->name, options->settings[option - OPTIONS].text);
        }
    }
}
