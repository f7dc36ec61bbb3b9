#include "trainer/session/lineage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/log.h"
#include "common/data/features/layout_text.h"
#include "common/data/features/survey.h"
#include "trainer/session/column_change.h"

/* They shape the tensors and the state, or give unseen ids their rows. */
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

static void warn_of_other_retention(const struct terms *source, const struct terms *own)
{
    static const char *const NAMES[] = {"--admit-count", "--admit-sketch", "--row-ttl-steps", NULL};
    struct error difference;
    if (!terms_match(source, own, NAMES, &difference)) {
        log_warning("this job keeps rows otherwise than the one that it continues: %s",
                    difference.message);
    }
}

static bool check_fit(const struct setup *setup, const struct manifest *source, struct error *error)
{
    struct terms terms;
    terms_of_job(&terms, setup->job);
    if (!terms_match(&source->terms, &terms, INHERITED, error)) {
        return false;
    }
    warn_of_other_retention(&source->terms, &terms);
    struct options options;
    bool ok = terms_to_options(&source->terms, &options, error);
    if (ok && (options.job.mode == MODE_GEO) != (setup->job->mode == MODE_GEO)) {
        ok = FAIL(error, STATUS_REFUSED,
                  "geo mode saves no optimizer state, so both jobs must be in it or neither; see "
                  "--init-params");
    } else if (ok && job_decays_rows_lazily(&options.job) != job_decays_rows_lazily(setup->job)) {
        ok = FAIL(error, STATUS_REFUSED,
                  "with sgd on the rows, both jobs must decay them all (--l2-rows all) or neither");
    }
    options_close(&options);
    return ok;
}

/* Outside sync mode, as the pservers count them. */
static uint64_t steps_of(const struct manifest *manifest)
{
    const struct position *position = &manifest->position;
    uint64_t batches = 0;
    for (size_t slice = 0; slice < position->mark_count; slice++) {
        batches += position->marks[slice].batches;
    }
    return position->mark_count ? batches / MAX(manifest->batches_per_step, 1) : position->steps;
}

bool lineage_find(const struct setup *setup, struct client *client, bool resumes,
                  struct position *start, const char **layout, struct error *error)
{
    const struct job *job = setup->job;
    struct receipt receipt = {0};
    struct manifest source;
    bool ok = client_order(client, SOUNDER__ACTION__ACTION_LOOK_BACK,
                           resumes ? start->source_id : 0, NULL, &receipt, error);
    bool found = receipt.manifest != NULL;
    ok = ok && (!found || manifest_parse(&source, receipt.manifest, error));
    free(receipt.manifest);
    if (!ok || !found) {
        return ok;
    }
    if (resumes) {
        return source.id == start->source_id ||
               FAIL(error, STATUS_REFUSED,
                    "%s holds a job that did not start from %s as that is now; give another "
                    "--checkpoints folder, or resume that job without --continue-from",
                    job->checkpoints, job->continue_from);
    }
    start->source_id = source.id;
    start->earlier_steps = source.position.earlier_steps + steps_of(&source);
    start->earlier_examples = source.position.earlier_examples + source.position.examples;
    *layout = source.position.layout;
    if (!*layout) {
        struct layout usual = {0};
        *layout = survey_nothing(&usual, job, error) ? layout_format(&usual, error) : NULL;
        layout_close(&usual);
    }
    return (*layout && check_fit(setup, &source, error)) ||
           FAIL_WITHIN(error, "cannot continue %s", job->continue_from);
}

bool lineage_load(const struct setup *setup, struct client *client, const struct position *start,
                  const char *layout, struct error *error)
{
    double start_s = clock_seconds();
    struct layout saved = {0};
    struct reshapes reshapes = {0};
    Sounder__Order order = SOUNDER__ORDER__INIT;
    order.action = SOUNDER__ACTION__ACTION_CONTINUE;
    order.id = start->source_id;
    bool ok = layout_parse(&saved, layout, error);
    if (ok && saved.changes != setup->layout.changes) {
        ok = reshapes_init(&reshapes, &setup->model, &saved, error);
        order.reshapes = reshapes.list;
        order.n_reshapes = setup->model.schema.tensor_count;
    }
    ok = ok && client_exchange(client,
                               &(struct exchange){.order = &order, .receipt = &(struct receipt){0}},
                               error);
    if (ok) {
        log_info("continuing %s after its step %" PRIu64 ", loaded in %.2f s",
                 setup->job->continue_from, start->earlier_steps, clock_seconds() - start_s);
    }
    reshapes_close(&reshapes);
    layout_close(&saved);
    return ok;
}
