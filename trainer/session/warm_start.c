#include "trainer/session/warm_start.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/log.h"
#include "common/data/features/feature_schema_json.h"
#include "common/data/features/inference.h"
#include "common/options/job_signature.h"
#include "trainer/session/column_change.h"

/* They shape the tensors and the state, or give unseen ids their embeddings. */
static const char *const INHERITED[] = {"--model",
                                        "--dim",
                                        "--hidden",
                                        "--bottom-hidden",
                                        "--cross-layers",
                                        "--batch-norm",
                                        "--embedding-scale",
                                        "--seed",
                                        "--optimizer",
                                        "--sparse-optimizer",
                                        NULL};

static void warn_of_other_retention(const struct config_signature *source,
                                    const struct config_signature *own)
{
    static const char *const NAMES[] = {"--admit-count", "--admit-sketch", "--row-ttl-steps", NULL};
    struct error difference;
    if (!signature_match(source, own, NAMES, &difference)) {
        log_warning("this job keeps embeddings otherwise than the one that it continues: %s",
                    difference.message);
    }
}

static bool check_fit(const struct setup *setup, const struct manifest *source, struct error *error)
{
    if (source->published) {
        return FAIL(error, STATUS_REFUSED,
                    "a published model has no optimizer state; give a --checkpoints folder, or see "
                    "--init-params");
    }
    struct config_signature signature;
    signature_of_job(&signature, setup->job);
    TRY(signature_match(&source->signature, &signature, INHERITED, error));
    warn_of_other_retention(&source->signature, &signature);
    struct options options;
    bool ok = signature_to_options(&source->signature, &options, error);
    if (ok && (options.job.cluster.mode == MODE_GEO) != (setup->job->cluster.mode == MODE_GEO)) {
        ok = FAIL(error, STATUS_REFUSED,
                  "geo mode saves no optimizer state, so both jobs must be in it or neither; see "
                  "--init-params");
    } else if (ok && optimizer_decays_rows_lazily(&options.job.optimizer) !=
                         optimizer_decays_rows_lazily(&setup->job->optimizer)) {
        ok = FAIL(
            error, STATUS_REFUSED,
            "with sgd on the embeddings, both jobs must decay them all (--l2-rows all) or neither");
    }
    options_close(&options);
    return ok;
}

/* Outside sync mode, as the pservers count them. */
static uint64_t steps_of(const struct manifest *manifest)
{
    const struct position *position = &manifest->position;
    uint64_t batches = 0;
    for (size_t slice = 0; slice < position->offset_count; slice++) {
        batches += position->offsets[slice].batches;
    }
    return position->offset_count ? batches / MAX(manifest->batches_per_step, 1) : position->steps;
}

bool warm_start_find(const struct setup *setup, struct client *client, bool resumes,
                     struct position *start, struct manifest *source, const char **features,
                     struct error *error)
{
    const struct job *job = setup->job;
    struct checkpoint_reply checkpoint_reply = {0};
    bool ok =
        client_checkpoint_request(client, SOUNDER__ACTION__ACTION_LOOK_BACK,
                                  resumes ? start->source_id : 0, NULL, &checkpoint_reply, error);
    bool found = checkpoint_reply.manifest != NULL;
    ok = ok && (!found || manifest_parse(source, checkpoint_reply.manifest, error));
    free(checkpoint_reply.manifest);
    if (!ok || !found) {
        return ok;
    }
    if (resumes) {
        if (source->id != start->source_id) {
            return FAIL(error, STATUS_REFUSED,
                        "%s holds a job that did not start from %s as that is now; give another "
                        "--checkpoints folder, or resume that job without --continue-from",
                        job->saving.checkpoints, job->saving.continue_from);
        }
        return true;
    }
    start->source_id = source->id;
    start->earlier_steps = source->position.earlier_steps + steps_of(source);
    start->earlier_examples = source->position.earlier_examples + source->position.examples;
    *features = source->position.features;
    if (!*features) {
        struct feature_schema usual = {0};
        *features = infer_default_schema(&usual, &job->columns, error)
                        ? feature_schema_format(&usual, error)
                        : NULL;
        feature_schema_close(&usual);
    }
    if (!*features || !check_fit(setup, source, error)) {
        return FAIL_WITHIN(error, "cannot continue %s", job->saving.continue_from);
    }
    return true;
}

bool warm_start_load(const struct setup *setup, struct client *client, const struct position *start,
                     const char *features, struct error *error)
{
    double start_s = clock_seconds();
    struct feature_schema saved = {0};
    struct reshapes reshapes = {0};
    Sounder__Order order = SOUNDER__ORDER__INIT;
    order.action = SOUNDER__ACTION__ACTION_CONTINUE;
    order.id = start->source_id;
    order.counts_changes = setup->job->saving.incremental && setup->job->saving.checkpoints;
    bool ok = setup->own_model || feature_schema_parse(&saved, features, error);
    if (ok && saved.changes != setup->features.changes) {
        ok = reshapes_init(&reshapes, &setup->model, &saved, error);
        order.reshapes = reshapes.list;
        order.n_reshapes = setup->model.schema.tensor_count;
    }
    ok =
        ok && client_exchange(client,
                              &(struct exchange){.order = &order,
                                                 .checkpoint_reply = &(struct checkpoint_reply){0}},
                              error);
    if (ok) {
        log_info("continuing %s after its step %" PRIu64 ", loaded in %.2f s",
                 setup->job->saving.continue_from, start->earlier_steps, clock_seconds() - start_s);
    }
    reshapes_close(&reshapes);
    feature_schema_close(&saved);
    return ok;
}
