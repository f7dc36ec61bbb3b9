#include "trainer/run/setup.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/options/value.h"
#include "trainer/backend/blas.h"

static bool check_pipes(const struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    const char *pipe = setup->train.pipe;
    if (!pipe) {
        return true;
    }
    const char *name = files_display_name(pipe);
    if (job->epochs > 1) {
        return FAIL(error, STATUS_INVALID, "%s can be read only once, so --epochs must be 1", name);
    }
    if (job->trainers > 1 && job->split != SPLIT_NONE) {
        return FAIL(error, STATUS_INVALID,
                    "trainers cannot share %s; use one trainer, or give each its own data with "
                    "--split none",
                    name);
    }
    return !setup->test.pipe || strcmp(setup->test.pipe, pipe) != 0 ||
           FAIL(error, STATUS_INVALID, "%s cannot be both --train and --test", name);
}

static bool check_output(const struct setup *setup, const char *flag, const char *path,
                         struct error *error)
{
    if (!path || setup->job->trainer_id != 0) {
        return true;
    }
    if (files_include(&setup->train, path) || files_include(&setup->test, path)) {
        return FAIL(error, STATUS_INVALID, "%s would overwrite %s, which is read as data", flag,
                    path);
    }
    return output_check(path, error) || FAIL_WITHIN(error, "%s", flag);
}

static bool find_data(struct setup *setup, struct error *error)
{
    const struct job *job = setup->job;
    if (!files_find(&setup->train, &job->train, error)) {
        return FAIL_WITHIN(error, "--train");
    }
    if (setup->train.paths.count == 0 && job->steps != 0) {
        return FAIL(error, STATUS_INVALID, "--train is needed: the data to train on");
    }
    return job->trainer_id != 0 || files_find(&setup->test, &job->test, error) ||
           FAIL_WITHIN(error, "--test");
}

bool setup_init(struct setup *setup, const struct job *job, struct error *error)
{
    struct shard trainer = {(uint32_t)job->trainer_id, (uint32_t)job->trainers};
    *setup = (struct setup){.job = job, .slices = shard_range(trainer, job->slices)};
    if (job->summary && job->loss_log && strcmp(job->summary, job->loss_log) == 0) {
        return FAIL(error, STATUS_INVALID, "--summary and --loss-log are the same file");
    }
    return model_init(&setup->model, job, error) && find_data(setup, error) &&
           check_pipes(setup, error) && check_output(setup, "--summary", job->summary, error) &&
           check_output(setup, "--loss-log", job->loss_log, error);
}

void setup_close(struct setup *setup)
{
    model_close(&setup->model);
    files_close(&setup->train);
    files_close(&setup->test);
}

void setup_terms(const struct setup *setup, struct terms *terms)
{
    terms->count = 0;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->agreed) {
            struct term *term = &terms->items[terms->count++];
            text_format(term->name, sizeof term->name, "--%s", option->name);
            text_format(term->value, sizeof term->value, "%s",
                        value_format(option, setup->job).text);
        }
    }
    /* Trainers that split different files among them would each skip examples that no other reads.
     */
    if (setup->job->split != SPLIT_NONE) {
        const struct data_files *train = &setup->train;
        struct term *term = &terms->items[terms->count++];
        text_format(term->name, sizeof term->name,
                    "--train, which may differ only with --split none,");
        text_format(term->value, sizeof term->value, "%zu file%s, %" PRIu64 " bytes, hash %08x",
                    train->paths.count, text_plural(train->paths.count), train->bytes,
                    (unsigned)train->fingerprint);
    }
}

struct data_plan setup_training_plan(const struct setup *setup)
{
    const struct job *job = setup->job;
    return (struct data_plan){.files = &setup->train,
                              .format = setup->model.format,
                              .split = (enum split)job->split,
                              .slices = (uint32_t)job->slices,
                              .own = setup->slices,
                              .batch_size = job->batch_size,
                              .epochs = job->epochs,
                              .shuffle_window = job->shuffle ? job->shuffle_window : 0,
                              .seed = job->seed};
}

void setup_describe(const struct setup *setup)
{
    const struct job *job = setup->job;
    size_t own = setup->slices.end - setup->slices.begin;
    log_info("sync mode: %" PRIu64 " examples a step, in %" PRIu64 " slice%s of %.6g, %zu of them "
             "here; %s kernels, OpenBLAS %s",
             job->batch_size, job->slices, text_plural(job->slices),
             (double)job->batch_size / (double)job->slices, own, simd->name, blas_kernels());
    if (job->trainer_id == 0) {
        log_info("model %s: %zu dense weights with %s at %g, rows with %s at %g", job->model,
                 schema_dense_count(&setup->model.schema), job->optimizer, job->lr,
                 job->sparse_optimizer, job->sparse_lr);
    }
}
