/* A trial is one process in sync mode, with no --test and none of the job's outputs. So it is
 * repeatable, and the same on any cluster that has as many slices.
 *
 * Work is counted in plain runs, which are the user's job without --auto. It is estimated from the
 * options alone, since a clock would make the choices depend on the machine's load. */
#include "cli/auto_search.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "cli/job_variant.h"
#include "cli/launcher.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/checkpoint/checkpoint.h"

/* For the trials and the final run. The rest of the promised 20 is for reading the columns, for the
 * last trial, which is a plain run, and for errors in these estimates. */
static const double WORK_MAX = 16;
static const double START_WORK = 0.45;

enum {
    DEV_EXAMPLES_MIN = 50
};

struct search {
    const struct problem *problem;
    double scan_work;   /* of reading --train without parsing it */
    bool parses_slowly; /* so that a smaller model saves little */
    double work;
    unsigned trials;
    struct keys tried; /* hashes of their options */
    struct recipe best;
    double best_score;
    int status;
};

/* A model's work goes by the columns, so the longer their text, the larger is reading's share. */
static double estimate_scan(const struct problem *problem, const struct data_files *files)
{
    double least = files->command ? 1 : files->stamps.items[0].is_parquet ? 0.25 : 0.12;
    return MAX(least, MIN(0.012 * problem->findings->bytes_per_column, 0.7));
}

/* A run scans --train for its statistics, for the schedule and in each epoch. With a held-out
 * share, it does so once more after each epoch. */
static double estimate_work(const struct search *search, const struct recipe *recipe, bool is_trial)
{
    const struct options *options = search->problem->options;
    const struct job *job = &options->job;
    double model =
        options_given(options, "model") || job_has_fixed_model(job) || search->parses_slowly ? 0.75
        : strcmp(recipe->model, "lr") == 0                                                   ? 0.15
        : strcmp(recipe->model, "fm") == 0                                                   ? 0.3
                                                                                             : 0.5;
    double epochs = options_given(options, "epochs") ? 1 : (double)recipe->epochs;
    double scans = 2 + epochs * (is_trial || data_has_dev(&job->data) ? 2 : 1);
    return START_WORK + scans * search->scan_work + epochs * model * (recipe->is_large ? 2.5 : 1);
}

static bool change_count(struct strings *changes, const char *name, uint64_t count,
                         struct error *error)
{
    char text[INTEGER_BYTES];
    text_format(text, sizeof text, "%" PRIu64, count);
    return job_variant_change(changes, name, text, error);
}

static bool make_trial(const struct problem *problem, struct strings *changes, struct error *error)
{
    static const char *const UNSET_OPTIONS[] = {
        "test", "min-auc",  "min-calibration", "max-calibration", "metrics-listen", "min-trainers",
        "mode", "wait-for", "incremental",     "save-steps",      "publish-steps"};
    const struct job *job = &problem->options->job;
    for (size_t i = 0; i < COUNT_OF(UNSET_OPTIONS); i++) {
        TRY(job_variant_change(changes, UNSET_OPTIONS[i], "", error));
    }
    TRY(job_is_steered(job) || job_variant_change(changes, "validation-steps", "", error));
    TRY(data_has_dev(&job->data) ||
        job_variant_change(changes, "dev-share", AUTO_DEV_SHARE, error));
    if (problem->findings->examples > TRIAL_EXAMPLES_MAX) {
        uint64_t steps = howmany(TRIAL_EXAMPLES_MAX, problem_batch_size(problem));
        TRY(change_count(changes, "steps", MIN(steps, job->training.steps), error));
    }
    uint64_t slices = job->cluster.mode == MODE_SYNC ? job->cluster.slices : 1;
    uint64_t threads =
        MIN(job->cluster.trainers * job->cluster.threads, (uint64_t)option_named("threads")->max);
    TRY(change_count(changes, "slices", slices, error));
    TRY(change_count(changes, "threads", MIN(slices, threads), error));
    return job_variant_change(changes, "is-distributed", "false", error);
}

/* A file with no name is gone however this process ends, and a child reaches it through /proc. */
struct scratch_file {
    int fd;
    struct path path;
};

static bool scratch_open(struct scratch_file *file, struct error *error)
{
    file->fd = output_open_temporary(error);
    if (file->fd < 0) {
        return FAIL_WITHIN(error, "cannot make a file in %s", output_temporary_folder());
    }
    text_format(file->path.text, sizeof file->path.text, "/proc/%d/fd/%d", (int)getpid(), file->fd);
    return true;
}

static void scratch_close(const struct scratch_file *file)
{
    if (file->fd >= 0) {
        close(file->fd);
    }
}

static void repeat_errors(const char *log, bool is_fatal)
{
    FILE *stream = fopen(log, "re");
    char line[2 * ERROR_MESSAGE_BYTES];
    while (stream && fgets(line, sizeof line, stream)) {
        const char *message = strstr(line, ": error: ");
        if (message) {
            message += strlen(": error: ");
            (is_fatal ? log_error : log_warning)("a trial failed: %.*s",
                                                 (int)strcspn(message, "\n"), message);
        }
    }
    if (stream) {
        fclose(stream);
    }
}

/* Returns the exit status. */
static int run_trial(const struct options *trial, bool is_first, struct quality *dev)
{
    struct scratch_file log = {.fd = -1};
    struct scratch_file summary = {.fd = -1};
    struct launch launch = {
        .options = trial, .placement = placement_local(0, 1), .log = log.path.text, .quiet = true};
    struct error error;
    bool ready = scratch_open(&log, &error) && scratch_open(&summary, &error) &&
                 job_variant_change(&launch.flags, "summary", summary.path.text, &error);
    int status = ready ? launch_job(&launch) : log_failure(&error);
    if (status == EXIT_DONE) {
        json_t *figures = json_read_file(summary.path.text, &error);
        *dev = quality_from_json(json_object_get(figures, "dev"));
        status = figures ? EXIT_DONE : log_failure(&error);
        json_decref(figures);
    } else if (ready && status < EXIT_SIGNAL_BASE) {
        repeat_errors(log.path.text, is_first);
    }
    strings_close(&launch.flags);
    scratch_close(&log);
    scratch_close(&summary);
    return status;
}

/* Higher is better. The log loss steadies the AUC, and shows overfitting sooner. */
static double score_of(const struct quality *dev, const struct evaluation_settings *settings)
{
    const struct figures *figures = &dev->main.figures;
    if (settings->metric_given || settings->metric_head || dev->main.lead != METRIC_AUC) {
        return quality_score(dev, settings);
    }
    return (isnan(figures->auc) ? 0 : figures->auc) - figures->logloss;
}

/* A gain within the noise of so many examples does not count. An error has its label's units. */
static double margin_of(const struct quality *dev, const struct evaluation_settings *settings)
{
    enum metric metric = quality_criterion(dev, settings).metric;
    double unit = metric_lead(metric) == METRIC_RMSE ? fabs(quality_score(dev, settings)) : 1;
    return 0.1 * unit / sqrt((double)dev->examples);
}

/* Sets *is_new unless a recipe with the same options has been tried. */
static bool note_tried(struct search *search, const struct strings *changes, bool *is_new,
                       struct error *error)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < changes->count; i++) {
        hash = hash_string(changes->items[i], hash);
    }
    *is_new = true;
    for (size_t i = 0; i < search->tried.count; i++) {
        *is_new &= search->tried.items[i] != hash;
    }
    return ARRAY_PUSH(&search->tried, hash, error);
}

/* Returns whether the recipe is the best so far. Only the first may not fail. */
static bool judge(struct search *search, const struct recipe *recipe, const struct options *trial,
                  const char *name)
{
    bool is_first = search->trials++ == 0;
    search->work += estimate_work(search, recipe, true);
    struct quality dev;
    int status = run_trial(trial, is_first, &dev);
    if (status != EXIT_DONE) {
        search->status = is_first || status > EXIT_SIGNAL_BASE ? status : EXIT_DONE;
        return false;
    }
    const struct job *job = &trial->job;
    double score = score_of(&dev, &job->evaluation);
    bool is_best = is_first || score > search->best_score + margin_of(&dev, &job->evaluation);
    log_info("trial %u, %s (%s, %" PRIu64 " epoch%s):%s%s", search->trials, name, job->model.name,
             job->training.epochs, text_plural(job->training.epochs),
             quality_describe_briefly(&dev, "dev ").text, is_best ? "; kept" : "");
    if (is_best) {
        search->best = *recipe;
        search->best_score = score;
    }
    return is_best;
}

/* Whichever recipe wins, the budget must leave room for its final run. */
static bool is_affordable(const struct search *search, const struct recipe *recipe)
{
    double final =
        MAX(estimate_work(search, recipe, false), estimate_work(search, &search->best, false));
    return search->work + estimate_work(search, recipe, true) + final <= WORK_MAX;
}

static bool try_recipe(struct search *search, const struct recipe *recipe, const char *name)
{
    bool is_optional = search->trials > 0 && !recipe->is_plain;
    if (search->status != EXIT_DONE || (is_optional && !is_affordable(search, recipe))) {
        return false;
    }
    const struct problem *problem = search->problem;
    struct strings changes = {0};
    struct options trial = {0};
    struct error error;
    bool is_new = false;
    bool ok = recipe_list_changes(recipe, problem, &changes, &error) &&
              note_tried(search, &changes, &is_new, &error) &&
              make_trial(problem, &changes, &error) &&
              job_variant_load(&trial, problem->options, WITHOUT_OUTPUTS, &changes, &error);
    if (!ok) {
        search->status = log_failure(&error);
    }
    bool is_best = ok && is_new && judge(search, recipe, &trial, name);
    options_close(&trial);
    strings_close(&changes);
    return is_best;
}

static bool has_enough_dev(const struct problem *problem)
{
    const struct data_settings *data = &problem->options->job.data;
    double share = data->dev_share > 0 ? data->dev_share : strtod(AUTO_DEV_SHARE, NULL);
    return data->dev.count > 0 || share * (double)problem->findings->examples >= DEV_EXAMPLES_MIN;
}

int auto_search(const struct problem *problem, const struct setup *setup, struct recipe *best)
{
    *best = recipe_first(problem);
    if (!has_enough_dev(problem)) {
        log_warning("%" PRIu64 " examples are too few to hold some out for trials, so --auto "
                    "keeps its first guess",
                    problem->findings->examples);
        return EXIT_DONE;
    }
    struct search search = {problem, estimate_scan(problem, &setup->train),
                            .parses_slowly = setup->features.format == &FORMAT_JSON_LINES,
                            .best = *best};
    try_recipe(&search, best, "the first guess");
    bool helped = false;
    for (const struct recipe_step *step = recipe_steps(problem); step->name; step++) {
        bool goes_on = !(step->reverses && helped);
        helped = false;
        while (goes_on) {
            struct recipe recipe = search.best;
            step->take(&recipe, problem);
            bool is_best = try_recipe(&search, &recipe, step->name);
            helped |= is_best;
            goes_on = is_best && step->repeats;
        }
    }
    /* The columns may have been misjudged, which no step would undo. */
    struct recipe plain = recipe_plain(problem);
    try_recipe(&search, &plain, "the defaults");
    *best = search.best;
    free(search.tried.items);
    return search.status;
}
