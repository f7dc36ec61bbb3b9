#include "common/options/options.h"

#include <inttypes.h>
#include <string.h>

#include "common/options/defaults.h"
#include "common/options/paddle.h"
#include "common/options/sources.h"
#include "common/options/value.h"

static void setting_close(struct setting *setting)
{
    free(setting->text);
    free(setting->where);
}

bool setting_set(struct setting *setting, const char *text, enum origin origin, const char *where,
                 struct error *error)
{
    if (setting->origin > origin) {
        return true;
    }
    struct setting old = *setting;
    *setting = (struct setting){strdup(text), origin, strdup(where)};
    setting_close(&old);
    if (!setting->text || !setting->where) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    return true;
}

bool options_set(struct options *options, const struct option *option, const char *text,
                 enum origin origin, const char *where, struct error *error)
{
    return setting_set(&options->settings[option - OPTIONS], text, origin, where, error);
}

static const char *given_text(const struct options *options, const struct option *option)
{
    const char *text = options->settings[option - OPTIONS].text;
    return text && *text ? text : NULL;
}

bool options_given(const struct options *options, const char *name)
{
    return given_text(options, option_find(span_of(name))) != NULL;
}

const char *options_text(const struct options *options, const struct option *option,
                         struct value_text *scratch)
{
    const char *given = given_text(options, option);
    *scratch = value_format(option, &options->job);
    return given ? given : scratch->text;
}

static bool parse_option(struct options *options, const struct option *option, struct error *error)
{
    const char *given = given_text(options, option);
    value_close(option, &options->job);
    if (!value_parse(option, given ? given : option->fallback, &options->job, error)) {
        return FAIL_WITHIN(error, "%s",
                           given ? options->settings[option - OPTIONS].where : option->name);
    }
    return true;
}

static bool parse_named(struct options *options, const char *name, struct error *error)
{
    return parse_option(options, option_find(span_of(name)), error);
}

static bool check_geo(const struct job *job, struct error *error)
{
    if (job->optimizer.l2_rows == L2_ROWS_ALL) {
        return FAIL(
            error, STATUS_INVALID,
            "--mode geo cannot honour --l2-rows all: a trainer updates only the rows that it has");
    }
    if (strcmp(job->optimizer.dense_optimizer, "ftrl") == 0 ||
        strcmp(job->optimizer.sparse_optimizer, "ftrl") == 0) {
        return FAIL(error, STATUS_INVALID,
                    "--mode geo cannot honour ftrl, which would undo the other trainers' changes");
    }
    if (job->optimizer.admit_count > 1) {
        return FAIL(
            error, STATUS_INVALID,
            "--mode geo cannot honour --admit-count: a trainer trains every row that it meets");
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
    if (job->cluster.mode == MODE_GEO && !check_geo(job, error)) {
        return false;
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

bool options_list_flags(const struct options *options, struct strings *flags, struct error *error)
{
    bool ok = true;
    for (const struct option *option = OPTIONS; ok && option < OPTIONS + OPTION_COUNT; option++) {
        const char *given = strcmp(option->name, "config") ? given_text(options, option) : NULL;
        /* Paths go one to a flag, since the kernel limits the length of a single argument. */
        char separator = option->type == OPTION_PATHS ? '\n' : '\0';
        for (struct span rest = span_of(given ? given : ""), item;
             ok && span_split(&rest, separator, &item);) {
            ok = item.length == 0 || strings_format(flags, error, "--%s=%.*s", option->name,
                                                    (int)item.length, item.bytes);
        }
    }
    return ok;
}

void options_close(struct options *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        value_close(&OPTIONS[i], &options->job);
        setting_close(&options->settings[i]);
    }
    for (size_t i = 0; i < PADDLE_VARIABLES; i++) {
        setting_close(&options->paddle[i]);
    }
    *options = (struct options){0};
}
