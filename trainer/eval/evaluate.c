#include "trainer/eval/evaluate.h"

#include <math.h>

#include "common/base/log.h"
#include "trainer/eval/scoring.h"

static bool add_to_metrics(void *context, const float *logits, const struct batch *batch,
                           struct error *error)
{
    return metrics_add(context, logits, batch, error);
}

bool evaluate_share(const struct setup *setup, const struct data_files *files, struct shard share,
                    struct client *client, const struct deadline *deadline, struct metrics *metrics,
                    struct error *error)
{
    /* --dev is read again and again, so its bad lines are not saved. */
    struct bad_lines bad_lines = {setup->bad_lines->limit,
                                  .path = files == &setup->dev ? NULL : setup->bad_lines->path};
    struct scoring scoring = {&setup->model,  files,   FOR_TESTING,   &bad_lines,
                              add_to_metrics, metrics, .share = share};
    bool ok = score_files(&scoring, client, deadline, error);
    metrics->bad_lines += bad_lines.count;
    return ok;
}

bool evaluate_conclude(const struct setup *setup, const struct data_files *files,
                       struct metrics *metrics, struct quality *quality, struct error *error)
{
    const char *option = files == &setup->dev ? "--dev" : "--test";
    if (!bad_limit_check(&setup->bad_lines->limit, metrics->bad_lines, metrics->examples, true,
                         error) ||
        !metrics_quality(metrics, quality, error)) {
        return FAIL_WITHIN(error, "%s", option);
    }
    if (metrics->examples == 0) {
        return FAIL(error, STATUS_INVALID, "%s holds no examples", option);
    }
    if (isnan(quality->auc)) {
        log_warning("every example of %s has the same label, so there is no AUC", option);
    } else if (setup->features.group && isnan(quality->group_auc)) {
        log_warning("no group of %s has both labels, so there is no group AUC", option);
    }
    return true;
}
