#include "trainer/run/resume.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/random.h"

static bool may_change(const struct setup *setup, const char *name)
{
    return strcmp(name, "--epochs") == 0 || strcmp(name, "--steps") == 0 ||
           (strcmp(name, "--trainers") == 0 && setup->job->split != SPLIT_NONE) ||
           (strcmp(name, "--slices") == 0 && !setup->slices_given);
}

/* A trainer's slices together tell how much of --steps it has done. Once they are dealt to other
 * trainers, each of those counts as having reached the job's step. */
static void share_out_steps(struct position *position, uint32_t trainers)
{
    for (uint32_t t = 0; t < trainers; t++) {
        struct range own = shard_range((struct shard){t, trainers}, position->mark_count);
        for (size_t slice = own.begin; slice < own.end; slice++) {
            position->marks[slice].batches = slice == own.begin ? position->steps : 0;
        }
    }
}

static bool check_fit(const struct setup *setup, const struct manifest *manifest,
                      struct error *error)
{
    struct terms terms;
    setup_saved_terms(setup, &terms);
    for (const struct term *term = terms.items; term < terms.items + terms.count; term++) {
        const char *saved = terms_find(&manifest->terms, term->name);
        if (saved && strcmp(saved, term->value) != 0 && !may_change(setup, term->name)) {
            return FAIL(error, STATUS_REFUSED,
                        "checkpoint %" PRIu64
                        " in %s is of another job: %s is \"%s\" there, and \"%s\" here",
                        manifest->number, setup->job->checkpoints, term->name, saved, term->value);
        }
    }
    return true;
}

bool resume_find(const struct setup *setup, struct client *client, struct manifest *manifest,
                 bool *found, struct error *error)
{
    struct receipt claimed = {0};
    struct receipt probed = {0};
    uint64_t token = random_identity();
    bool ok = client_order(client, SOUNDER__ACTION__ACTION_CLAIM, token, NULL, &claimed, error) &&
              client_order(client, SOUNDER__ACTION__ACTION_PROBE, token, NULL, &probed, error);
    *found = claimed.manifest != NULL;
    ok = ok && (!*found || (manifest_parse(manifest, claimed.manifest, error) &&
                            check_fit(setup, manifest, error)));
    if (ok && *found && manifest->batches_per_step != setup->model.schema.batches_per_step) {
        share_out_steps(&manifest->position, (uint32_t)setup->job->trainers);
    }
    free(claimed.manifest);
    free(probed.manifest);
    return ok;
}

bool resume_restore(const struct manifest *manifest, struct client *client, struct error *error)
{
    double start_s = clock_seconds();
    struct receipt receipt = {0};
    bool ok = client_order(client, SOUNDER__ACTION__ACTION_RESTORE, 0, manifest, &receipt, error);
    free(receipt.manifest);
    if (ok) {
        log_info("resumed from checkpoint %" PRIu64 " at step %" PRIu64 ", in %.2f s",
                 manifest->number, manifest->position.steps, clock_seconds() - start_s);
    }
    return ok;
}
