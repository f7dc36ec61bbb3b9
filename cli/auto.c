#include "cli/auto.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/auto_search.h"
#include "cli/job_variant.h"
#include "cli/launcher.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/checkpoint/checkpoint.h"

#define CHOICES_FILE "auto.env" /* in --checkpoints */

/* The final run trains on all of --train, unless the user's options need dev data. */
static bool add_dev_share(const struct job *job, struct strings *changes, struct error *error)
{
    return data_has_dev(&job->data) || !job_is_steered(job) ||
           job_variant_change(changes, "dev-share", AUTO_DEV_SHARE, error);
}

static bool has_checkpoint(const char *folder)
{
    struct keys numbers = {0};
    bool found = folder &&
                 checkpoint_numbers(folder, CHECKPOINT_PREFIX, &numbers, &(struct error){0}) &&
                 numbers.count > 0;
    free(numbers.items);
    return found;
}

/* The user's options win again, but for an --ignore that the choices have only added to. */
static bool recall_choice(const struct options *given, const struct option *option,
                          const char *saved, struct strings *changes, struct error *error)
{
    const char *text = options_given_text(given, option);
    bool extends = text && option == option_named("ignore") &&
                   strncmp(saved, text, strlen(text)) == 0 && saved[strlen(text)] == ',';
    return (text && !extends) || job_variant_change(changes, option->name, saved, error);
}

static bool recall_choices(const struct options *given, struct strings *changes,
                           struct error *error)
{
    const char *folder = given->job.saving.checkpoints;
    struct path path = path_in(folder, CHOICES_FILE);
    if (access(path.text, F_OK) != 0) {
        return FAIL(error, STATUS_REFUSED,
                    "the job in %s did not begin with --auto; resume it without, or give another "
                    "--checkpoints",
                    folder);
    }
    struct options saved;
    bool ok = options_load_flags(&saved, (char *[]){"--config", path.text, NULL}, error);
    for (const struct option *option = OPTIONS; ok && option < OPTIONS + OPTION_COUNT; option++) {
        const char *text = options_given_text(&saved, option);
        ok = !text || !recipe_may_set(option) || recall_choice(given, option, text, changes, error);
    }
    options_close(&saved);
    if (ok) {
        log_info("--auto keeps the choices in %s", path.text);
    }
    return ok;
}

/* Finds the mistakes that would otherwise show only after the search. */
static bool check_job(struct setup *setup, const struct job *job, struct error *error)
{
    if (job->training.steps == 0 || !job->launch.do_val) {
        return FAIL(error, STATUS_INVALID, "--auto trains and evaluates, which %s forbids",
                    job->launch.do_val ? "--steps 0 or --do-train false" : "--do-val false");
    }
    if (job->launch.trainer_command) {
        return FAIL(error, STATUS_INVALID,
                    "--auto knows neither the data nor the model of a --trainer-command");
    }
    bool piped;
    TRY(launch_check(job, 0, 1, &piped, error));
    TRY(setup_init(setup, job, assignment_first(&job->cluster), error));
    if (setup->train.pipe) {
        return FAIL(error, STATUS_INVALID,
                    "%s can be read only once, and --auto reads --train for each trial; save the "
                    "data to a file",
                    files_display_name(setup->train.pipe));
    }
    return !job->saving.checkpoints || output_make_folder(job->saving.checkpoints, error);
}

/* `job` is the user's, without --auto. */
static int search(const struct options *given, const struct job *job, struct strings *changes)
{
    struct setup setup = {0};
    struct column_findings findings = {0};
    struct problem problem = {given, &findings};
    struct error error;
    bool ok = check_job(&setup, job, &error) &&
              column_findings_make(&findings, &setup, !job_has_fixed_model(job), &error);
    int status = ok ? EXIT_DONE : log_failure(&error);
    if (ok) {
        log_info("--auto: %" PRIu64 " examples%s; trials are judged on %s", findings.examples,
                 findings.examples > TRIAL_EXAMPLES_MAX ? ", of which a trial trains on a million"
                                                        : "",
                 job->data.dev.count > 0 ? "--dev" : "a held-out share");
        struct recipe best;
        status = auto_search(&problem, &setup, &best);
        if (status == EXIT_DONE && !recipe_list_changes(&best, &problem, changes, &error)) {
            status = log_failure(&error);
        }
    }
    column_findings_close(&findings);
    setup_close(&setup);
    return status;
}

/* The job file names no outputs, so that running it overwrites nothing. */
static bool announce(const struct options *given, const struct strings *changes, const char *folder,
                     struct error *error)
{
    struct options bare;
    bool ok = job_variant_load(&bare, given, WITHOUT_OUTPUTS, changes, error) &&
              (!folder || job_variant_write(&bare, path_in(folder, CHOICES_FILE).text, error));
    if (ok) {
        puts("# The choices of --auto. sounder run --config FILE trains the same model.");
        job_variant_print(&bare, stdout);
        fflush(stdout);
    }
    options_close(&bare);
    return ok;
}

int auto_choose(const struct options *given, struct options *chosen)
{
    const char *folder = given->job.saving.checkpoints;
    bool resumes = has_checkpoint(folder);
    struct strings changes = {0};
    struct error error;
    struct job plain = given->job;
    plain.tool.automatic = false;
    plain.cluster.trainer_id = 0;
    if (job_is_steered(&plain) && !data_has_dev(&plain.data)) {
        plain.data.dev_share = strtod(AUTO_DEV_SHARE, NULL);
    }
    *chosen = (struct options){0};
    int status = EXIT_DONE;
    if (!resumes) {
        status = search(given, &plain, &changes);
    } else if (!recall_choices(given, &changes, &error)) {
        status = log_failure(&error);
    }
    if (status == EXIT_DONE && !(add_dev_share(&given->job, &changes, &error) &&
                                 announce(given, &changes, resumes ? NULL : folder, &error) &&
                                 job_variant_load(chosen, given, WITH_OUTPUTS, &changes, &error))) {
        status = log_failure(&error);
    }
    strings_close(&changes);
    return status;
}
