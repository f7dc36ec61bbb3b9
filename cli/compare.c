/* sounder compare: one job, run in one process and on a cluster. Either each step has the same
 * examples in both, or only the two models' test AUCs are compared. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launcher.h"
#include "cli/verdict.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "trainer/report/report.h"

enum {
    DEFAULT_PSERVERS = 2,
    DEFAULT_TRAINERS = 2
};

struct comparison {
    const struct options *options;
    struct job plan; /* of the run on the cluster */
    bool by_auc;
    bool by_step;
    size_t lines_per_step; /* of the cluster's loss log */
    char folder[PATH_MAX];
    char loss_log[PATH_MAX];
    char summary[PATH_MAX];
    struct trial trials[TRIALS];
    struct trial baseline[TRIALS];
};

/* The batch is divided among the threads. A line of the loss log then covers one thread of each
 * trainer, so it takes as many lines as threads to cover a local step's examples. */
static void match_async_steps(struct comparison *comparison)
{
    struct job *job = &comparison->plan;
    uint64_t threads = job->cluster.trainers * job->cluster.threads;
    if (job->training.batch_size % threads != 0) {
        log_warning("--batch-size does not divide among %" PRIu64 " threads, so the cluster's "
                    "steps see more examples than the local ones",
                    threads);
    }
    comparison->lines_per_step = job->cluster.threads;
    job->training.batch_size = howmany(job->training.batch_size, threads);
    job->optimizer.lr_decay_steps =
        MIN(job->optimizer.lr_decay_steps, (uint64_t)1e12) * job->cluster.threads;
    if (job->training.steps != UNSET) {
        job->training.steps = MIN(job->training.steps, (uint64_t)1e15) * job->cluster.threads;
    }
}

/* Each thread keeps the whole batch, as in sounder run. A step of the cluster is then one batch of
 * every trainer, so it takes fewer steps to see as many examples. */
static void match_async_examples(struct job *job)
{
    uint64_t trainers = job->cluster.trainers;
    job->optimizer.lr_decay_steps = howmany(job->optimizer.lr_decay_steps, trainers);
    if (job->training.steps != UNSET) {
        job->training.steps = howmany(job->training.steps, trainers);
    }
}

static bool plan_cluster(struct comparison *comparison, struct error *error)
{
    const struct options *options = comparison->options;
    struct job *job = &comparison->plan;
    *job = options->job;
    if (!options_given(options, "pservers") && job->launch.is_distributed) {
        job->cluster.pservers = DEFAULT_PSERVERS;
    }
    if (!job->cluster.trainers_given) {
        job->cluster.trainers = job->cluster.pservers ? DEFAULT_TRAINERS : 1;
    }
    uint64_t threads = job->cluster.trainers * job->cluster.threads;
    if (job->cluster.mode != MODE_SYNC || !options_given(options, "slices")) {
        job->cluster.slices = threads;
    }
    job->data.split = SPLIT_EXAMPLE;
    job->reporting.summary = NULL;
    job->reporting.loss_log = NULL;
    job->reporting.curves = NULL;
    job->saving.export = NULL;
    job->saving.publish = NULL;
    comparison->lines_per_step = 1;
    comparison->by_auc = options_given(options, "cluster-auc-delta");
    comparison->by_step =
        job->cluster.mode == MODE_SYNC || !comparison->by_auc || options_given(options, "delta");
    if (comparison->by_auc && job->data.test.count == 0) {
        return FAIL(error, STATUS_INVALID, "--cluster-auc-delta needs --test");
    }
    if (!comparison->by_step) {
        match_async_examples(job);
    } else if (job->cluster.mode != MODE_SYNC) {
        match_async_steps(comparison);
    }
    if (comparison->by_step && !model_is_file(&job->model) &&
        (job->model.dropout > 0 || job->model.batch_norm || job->optimizer.clip_norm > 0)) {
        log_warning("--dropout, --batch-norm and --clip-norm work on each slice, so a run with one "
                    "slice will differ");
    }
    if (job->training.steps == 0) {
        return FAIL(error, STATUS_INVALID, "--steps 0 leaves nothing to compare");
    }
    return true;
}

static bool set_local_flags(struct strings *flags, struct error *error)
{
    static char *const FIXED[] = {"--mode=sync",      "--slices=1",      "--threads=1",
                                  "--max-staleness=", "--min-trainers=", "--rejoin-seconds="};
    return strings_extend(flags, FIXED, COUNT_OF(FIXED), error);
}

static bool set_cluster_flags(const struct job *job, struct strings *flags, struct error *error)
{
    TRY(strings_format(flags, error, "--batch-size=%" PRIu64, job->training.batch_size));
    TRY(strings_format(flags, error, "--slices=%" PRIu64, job->cluster.slices));
    TRY(strings_format(flags, error, "--lr-decay-steps=%" PRIu64, job->optimizer.lr_decay_steps));
    return job->training.steps == UNSET ||
           strings_format(flags, error, "--steps=%" PRIu64, job->training.steps);
}

static bool set_flags(const struct comparison *comparison, size_t trial, struct strings *flags,
                      struct error *error)
{
    const struct job *job = &comparison->plan;
    static char *const FIXED[] = {"--split=example", "--shuffle=false", "--keep-serving=false",
                                  "--checkpoints=",  "--summary=",      "--report=",
                                  "--export=",       "--publish="};
    TRY(strings_extend(flags, FIXED, COUNT_OF(FIXED), error));
    TRY(strings_format(flags, error, "--loss-log=%s", comparison->loss_log));
    TRY(strings_format(flags, error, "--curves=%s", comparison->summary));
    if (job->reporting.tensorboard) {
        TRY(strings_format(flags, error, "--tensorboard=%s/%s", job->reporting.tensorboard,
                           TRIAL_NAMES[trial]));
    }
    if (job->reporting.log_dir) {
        TRY(strings_format(flags, error, "--log-dir=%s/%s", job->reporting.log_dir,
                           TRIAL_NAMES[trial]));
    }
    return trial == TRIAL_LOCAL ? set_local_flags(flags, error)
                                : set_cluster_flags(job, flags, error);
}

/* Returns the exit status. */
static int run_trial(struct comparison *comparison, size_t trial)
{
    bool local = trial == TRIAL_LOCAL;
    const struct cluster_settings *cluster = &comparison->plan.cluster;
    struct launch launch = {.options = comparison->options, .quiet = true};
    launch.placement =
        local ? placement_local(0, 1) : placement_local(cluster->pservers, cluster->trainers);
    log_info("the %s run", TRIAL_NAMES[trial]);
    struct error error;
    int status = set_flags(comparison, trial, &launch.flags, &error) ? launch_job(&launch)
                                                                     : log_failure(&error);
    if (status == EXIT_DONE &&
        !trial_read(&comparison->trials[trial], comparison->loss_log, comparison->summary,
                    local ? 1 : comparison->lines_per_step, &error)) {
        status = log_failure(&error);
    }
    unlink(comparison->loss_log);
    unlink(comparison->summary);
    strings_close(&launch.flags);
    return status;
}

static bool prepare(struct comparison *comparison, struct error *error)
{
    const char *baseline = comparison->options->job.tool.baseline;
    bool piped;
    TRY(plan_cluster(comparison, error));
    TRY(launch_check(&comparison->plan, 0, 2, &piped, error));
    if (baseline) {
        TRY(baseline_read(comparison->baseline, baseline, error));
    }
    text_format(comparison->folder, PATH_MAX, "%s/sounder-compare-XXXXXX",
                output_temporary_folder());
    if (!mkdtemp(comparison->folder)) {
        return FAIL(error, STATUS_FAILED, "cannot make %s: %s", comparison->folder,
                    strerror(errno));
    }
    text_format(comparison->loss_log, PATH_MAX, "%s/loss.tsv", comparison->folder);
    text_format(comparison->summary, PATH_MAX, "%s/summary.json", comparison->folder);
    return true;
}

static bool write_report(const struct comparison *comparison, bool passed, struct error *error)
{
    const struct job *job = &comparison->options->job;
    struct report_run runs[TRIALS];
    for (size_t trial = 0; trial < TRIALS; trial++) {
        runs[trial] =
            (struct report_run){TRIAL_NAMES[trial], .figures = comparison->trials[trial].figures};
    }
    char verdict[128];
    text_format(verdict, sizeof verdict, "%s", passed ? "PASS" : "FAIL");
    if (comparison->by_step) {
        text_append(verdict, sizeof verdict, ", with --delta %g", job->tool.delta);
    }
    if (comparison->by_auc) {
        text_append(verdict, sizeof verdict, ", with --cluster-auc-delta %g",
                    job->tool.cluster_auc_delta);
    }
    text_append(verdict, sizeof verdict, ".");
    struct report report = {"sounder compare", comparison->options, runs, TRIALS,
                            .verdict = verdict};
    return report_write(&report,
                        &(struct deadline){.timeout_ms = cluster_timeout_ms(&job->cluster)}, error);
}

/* Outside sync mode each trainer ends an epoch on its own. So from the first short batch on, a step
 * no longer has the same examples in both runs. */
static size_t matching_steps(const struct job *job, const struct trial *local)
{
    uint64_t epoch_examples = json_count_at(local->figures, "epoch_examples");
    if (job->cluster.mode == MODE_SYNC || epoch_examples % job->training.batch_size == 0) {
        return SIZE_MAX;
    }
    return epoch_examples / job->training.batch_size + (job->cluster.threads == 1);
}

static int compare(struct comparison *comparison)
{
    const struct job *job = &comparison->options->job;
    struct error error;
    if (!prepare(comparison, &error)) {
        return log_failure(&error);
    }
    int status = EXIT_DONE;
    for (size_t trial = 0; status == EXIT_DONE && trial < TRIALS; trial++) {
        status = run_trial(comparison, trial);
    }
    rmdir(comparison->folder);
    if (status != EXIT_DONE) {
        return status;
    }
    struct criteria criteria = {
        .delta = job->tool.delta,
        .by_step = comparison->by_step,
        .cluster_auc_delta = comparison->by_auc ? job->tool.cluster_auc_delta : NAN,
        .auc_delta = job->tool.auc_delta,
        .matching_steps = matching_steps(job, &comparison->trials[TRIAL_LOCAL]),
        .whole_epochs = job->training.steps == UNSET};
    bool passed = verdict_print(criteria, comparison->trials,
                                job->tool.baseline ? comparison->baseline : NULL);
    if (!passed && comparison->by_step && model_is_file(&job->model)) {
        log_warning("dropout, batch_norm, a retrieval head and --clip-norm work on each slice, so "
                    "with any of them a run with one slice differs");
    }
    if (job->reporting.report && !write_report(comparison, passed, &error)) {
        return log_failure(&error);
    }
    const char *saved = job->tool.save_baseline;
    if (saved && !passed) {
        log_warning("the comparison failed, so %s is not written", saved);
    } else if (saved && !baseline_write(comparison->trials, saved, &error)) {
        return log_failure(&error);
    }
    return passed ? EXIT_DONE : EXIT_RETRY;
}

static int run(const struct options *options)
{
    struct comparison comparison = {.options = options};
    int status = compare(&comparison);
    for (size_t trial = 0; trial < TRIALS; trial++) {
        trial_close(&comparison.trials[trial]);
        trial_close(&comparison.baseline[trial]);
    }
    return status;
}

const struct program COMMAND_COMPARE = {
    .name = "sounder",
    .usage =
        "Usage: sounder compare --train PATH --delta D [--pservers 2 --trainers 2] [OPTION]...\n"
        "Runs a job in one process and on a cluster, prints both losses at each step, and exits 1 "
        "if\n"
        "any pair is more than D apart. It implies --split example --shuffle false.\n"
        "Outside sync mode, give --test PATH --cluster-auc-delta X in place of --delta.\n",
    .run = run,
    .starts_job = true};
