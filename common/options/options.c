/* Options are loaded in phases, so that only the value that wins is checked. The sources record
 * text and its origin (sources.c, paddle.c). Then each option's text, or its default, is parsed
 * into its field (value.c). Then come the defaults that follow from other options (defaults.c), and
 * last the checks of one option against another. */
#include "common/options/options.h"

#include <inttypes.h>

#include "common/options/defaults.h"
#include "common/options/paddle.h"
#include "common/options/sources.h"
#include "common/options/value.h"

static bool parse_option(struct options *options, const struct option *option, struct error *error)
{
    const char *given = options_given_text(options, option);
    value_close(option, &options->job);
    if (!value_parse(option, given ? given : option->fallback, &options->job, error)) {
        return FAIL_WITHIN(error, "%s",
                           given ? options->settings[option - OPTIONS].where : option->name);
    }
    return true;
}

static bool parse_named(struct options *options, const char *name, struct error *error)
{
    return parse_option(options, option_named(name), error);
}

static bool check_geo(const struct optimizer_settings *optimizer, struct error *error)
{
    if (optimizer->l2_rows == L2_ROWS_ALL) {
        return FAIL(error, STATUS_INVALID,
                    "--mode geo cannot honour --l2-rows all: a trainer updates only the embeddings "
                    "that it has");
    }
    if (strcmp(optimizer->dense_optimizer, "ftrl") == 0 ||
        strcmp(optimizer->sparse_optimizer, "ftrl") == 0) {
        return FAIL(error, STATUS_INVALID,
                    "--mode geo cannot honour ftrl, which would undo the other trainers' changes");
    }
    if (optimizer->admit_count > 1) {
        return FAIL(
            error, STATUS_INVALID,
            "--mode geo cannot honour --admit-count: a trainer trains every id that it meets");
    }
    return true;
}

static bool check_together(const struct job *job, struct error *error)
{
    if (job->cluster.slices > SLICES_MAX) {
        return FAIL(error, STATUS_INVALID,
                    "--trainers x --threads makes %" PRIu64 " slices, and the limit is %d",
                    job->cluster.slices, SLICES_MAX);
    }
    if (job->model.hidden.count == 0) {
        return FAIL(error, STATUS_INVALID, "--hidden names no layer");
    }
    if (strlen(job->cluster.job_name) >= NAME_BYTES) {
        return FAIL(error, STATUS_INVALID, "--job-name is longer than %d bytes", NAME_BYTES - 1);
    }
    if (job->cluster.mode == MODE_GEO) {
        TRY(check_geo(&job->optimizer, error));
    }
    if (job->saving.continue_from && job->saving.init_params) {
        return FAIL(error, STATUS_INVALID,
                    "--continue-from and --init-params cannot both start the job");
    }
    if (!job->access.tls_cert != !job->access.tls_key ||
        !job->access.tls_cert != !job->access.tls_ca) {
        return FAIL(error, STATUS_INVALID, "--tls-cert, --tls-key and --tls-ca go together");
    }
    if (job->evaluation.metric == METRIC_GROUP_AUC && !job->evaluation.group_by) {
        return FAIL(error, STATUS_INVALID, "--metric group_auc needs --group-by");
    }
    if (job->data.split == SPLIT_NONE && job->cluster.slices < job->cluster.trainers) {
        return FAIL(error, STATUS_INVALID,
                    "--split none needs a slice for every trainer, or some data would go unread; "
                    "raise --slices to %" PRIu64,
                    job->cluster.trainers);
    }
    return true;
}

static bool settle(struct options *options, struct error *error)
{
    struct job *job = &options->job;
    TRY(parse_named(options, "config", error));
    if (job->config) {
        TRY(source_job_file(options, job->config, error));
    }
    TRY(parse_named(options, "model", error));
    TRY(paddle_apply_cluster(options, error));
    if (strcmp(job->model.name, "ctr") == 0) {
        TRY(paddle_apply_switches(options, error));
    }
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        TRY(parse_option(options, &OPTIONS[i], error));
    }
    defaults_derive(options);
    return check_together(job, error);
}

bool options_load(struct options *options, char *const *arguments, struct error *error)
{
    *options = (struct options){0};
    struct job *job = &options->job;
    TRY(source_flags(options, arguments, error));
    TRY(parse_named(options, "help", error));
    TRY(parse_named(options, "version", error));
    if (job->help || job->version) {
        return true;
    }
    TRY(source_environment(options, error));
    return settle(options, error);
}

bool options_load_flags(struct options *options, char *const *arguments, struct error *error)
{
    *options = (struct options){0};
    TRY(source_flags(options, arguments, error));
    return settle(options, error);
}
