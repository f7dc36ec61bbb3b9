#include "trainer/session/resume.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/random.h"

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0) {
        names++;
    }
    return *names != NULL;
}

static const char *const LENGTH_OPTIONS[] = {"--epochs", "--steps", NULL};
static const char *const DEV_OPTIONS[] = {"--dev", "--metric", "--group-by", NULL};

static bool may_change(const struct setup *setup, const struct signature_entry *entry,
                       const char *saved)
{
    const char *name = entry->name;
    return is_among(name, LENGTH_OPTIONS) || strcmp(name, "--validation-steps") == 0 ||
           (is_among(name, DEV_OPTIONS) && !job_is_steered(setup->job)) ||
           (strcmp(name, "--early-stop") == 0 && *saved && *entry->value) ||
           (strcmp(name, "--trainers") == 0 && setup->job->data.split != SPLIT_NONE) ||
           (strcmp(name, "--slices") == 0 && !setup->slices_given);
}

/* A trainer's slices together tell how much of --steps it has done. Once they pass to other
 * trainers, each of those counts as having reached the job's step. */
static void share_out_steps(const struct setup *setup, struct position *position)
{
    for (size_t slice = 0; slice < position->offset_count; slice++) {
        position->offsets[slice].batches =
            setup_steps_of_slice(setup, position->steps, position->offset_count, slice);
    }
}

/* It also forgets what a permitted change has outdated. */
static bool check_options(const struct setup *setup, struct manifest *manifest, bool has_list,
                          struct error *error)
{
    struct config_signature signature;
    setup_saved_signature(setup, &signature);
    for (const struct signature_entry *entry = signature.items;
         entry < signature.items + signature.count; entry++) {
        const char *saved = signature_find(&manifest->signature, entry->name);
        /* With --do-val false it is "0 files". */
        bool skips_dev = saved && strcmp(entry->name, "--dev") == 0 &&
                         (saved[0] == '0' || entry->value[0] == '0');
        bool is_matched = has_list && strcmp(entry->name, "--train") == 0;
        if (!saved || skips_dev || is_matched || strcmp(saved, entry->value) == 0) {
            continue;
        }
        if (!may_change(setup, entry, saved)) {
            return FAIL(error, STATUS_REFUSED,
                        "checkpoint %" PRIu64
                        " in %s is of another job: %s is \"%s\" there, and \"%s\" here",
                        manifest->number, setup->job->saving.checkpoints, entry->name, saved,
                        entry->value);
        }
        if (is_among(entry->name, LENGTH_OPTIONS) ||
            (strcmp(entry->name, "--trainers") == 0 && setup->job->cluster.mode != MODE_SYNC)) {
            manifest->position.total_steps = 0;
        }
        if (is_among(entry->name, DEV_OPTIONS)) {
            manifest->validation = (struct validation){0};
        }
    }
    return true;
}

bool resume_find(struct client *client, struct manifest *manifest, bool *found, struct error *error)
{
    struct checkpoint_reply claimed = {0};
    uint64_t token = random_identity();
    TRY(client_checkpoint_request(client, SOUNDER__ACTION__ACTION_CLAIM, token, NULL, &claimed,
                                  error));
    *found = claimed.manifest != NULL;
    bool readable = !*found || manifest_parse(manifest, claimed.manifest, error);
    free(claimed.manifest);
    TRY(readable);
    return client_checkpoint_request(client, SOUNDER__ACTION__ACTION_PROBE, token, NULL,
                                     &(struct checkpoint_reply){0}, error);
}

/* Whether an earlier run has done all that this one would. A crash may also come between the final
 * checkpoint and the test, whose figures go to the best checkpoint if there is one. */
static bool is_finished(const struct setup *setup, const struct manifest *manifest)
{
    static const char *const NAMES[] = {"--epochs", "--steps", "--early-stop", NULL};
    struct config_signature signature;
    setup_saved_signature(setup, &signature);
    bool tested = setup->job->data.test.count == 0 || manifest->test.examples > 0 ||
                  manifest->validation.best_id;
    return manifest->final && tested && setup->job->cluster.recoveries == 0 &&
           signature_match(&manifest->signature, &signature, NAMES, &(struct error){0});
}

/* Status 0 would tell a scheduler that a finished job's new files have been trained on. */
static bool check_data(const struct setup *setup, const struct manifest *manifest,
                       const struct job_files *files, struct error *error)
{
    const struct new_files *left_out = &files->train.left_out;
    if (left_out->count > 0 && is_finished(setup, manifest)) {
        return FAIL(error, STATUS_REFUSED,
                    "the job in %s has finished, and --train has %zu new file%s since, such as %s; "
                    "give new data to a new job, with --continue-from",
                    setup->job->saving.checkpoints, left_out->count, text_plural(left_out->count),
                    left_out->first);
    }
    if (!files->train.was_listed && setup->train.command) {
        log_warning("the checkpoint has no list of files, so nothing shows whether --pipe-command "
                    "still writes the same text");
    }
    return true;
}

bool resume_check(const struct setup *setup, struct manifest *manifest,
                  const struct job_files *files, struct error *error)
{
    TRY(check_data(setup, manifest, files, error));
    TRY(check_options(setup, manifest, files->train.was_listed, error));

    /* A libsounder job's checkpoint may count only steps. */
    struct position *position = &manifest->position;
    bool lacks_offsets = setup->job->cluster.mode != MODE_SYNC && position->offset_count == 0;
    if (lacks_offsets) {
        position->offset_count = position->slices;
    }
    if (lacks_offsets || manifest->batches_per_step != setup->model.schema.batches_per_step) {
        share_out_steps(setup, position);
    }
    return true;
}

bool resume_restore(const struct manifest *manifest, bool incremental, struct client *client,
                    struct error *error)
{
    double start_s = clock_seconds();
    Sounder__Order order = SOUNDER__ORDER__INIT;
    order.action = SOUNDER__ACTION__ACTION_RESTORE;
    order.counts_changes = incremental;
    order.manifest = manifest_format(manifest, error);
    struct exchange exchange = {.order = &order, .checkpoint_reply = &(struct checkpoint_reply){0}};
    bool ok = order.manifest && client_exchange(client, &exchange, error);
    free(order.manifest);
    if (ok) {
        log_info("resumed from checkpoint %" PRIu64 " at step %" PRIu64 ", in %.2f s",
                 manifest->number, manifest->position.steps, clock_seconds() - start_s);
    }
    return ok;
}
