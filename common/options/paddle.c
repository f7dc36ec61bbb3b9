#include "common/options/paddle.h"

#include <math.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/log.h"
#include "common/options/value.h"

enum variable {
    USE_L2_DECAY,
    LR_DECAY,
    PSERVER_LIST,
    PSERVER_ENDPOINTS,
    CURRENT_ENDPOINT,
    POD_IP,
    PORT,
    TRAINERS_NUM,
    TRAINERS,
    TRAINER_ID,
    CPU_NUM,
    TRAINING_ROLE,
    RPC_DEADLINE,
    RPC_RETRIES,
};

static const char *const VARIABLES[PADDLE_VARIABLES] = {
    [USE_L2_DECAY] = "USE_L2_DECAY",
    [LR_DECAY] = "LR_DECAY",
    [PSERVER_LIST] = "PADDLE_PSERVERS_IP_PORT_LIST",
    [PSERVER_ENDPOINTS] = "PADDLE_PSERVER_ENDPOINTS",
    [CURRENT_ENDPOINT] = "PADDLE_CURRENT_ENDPOINT",
    [POD_IP] = "POD_IP",
    [PORT] = "PADDLE_PORT",
    [TRAINERS_NUM] = "PADDLE_TRAINERS_NUM",
    [TRAINERS] = "PADDLE_TRAINERS",
    [TRAINER_ID] = "PADDLE_TRAINER_ID",
    [CPU_NUM] = "CPU_NUM",
    [TRAINING_ROLE] = "TRAINING_ROLE",
    [RPC_DEADLINE] = "FLAGS_rpc_deadline",
    [RPC_RETRIES] = "FLAGS_rpc_retry_times",
};

/* The options that each switch sets. */
static const char *const SWITCHES[][3][2] = {
    [USE_L2_DECAY] = {{"l2", "0.1"}, {"l2-rows", "all"}},
    [LR_DECAY] = {{"lr-schedule", "exponential"},
                  {"lr-decay-steps", "10000"},
                  {"lr-decay-rate", "0.999"}},
};

/* PADDLE_VARIABLES if it is none of them. */
static size_t find_variable(struct span variable)
{
    size_t i = 0;
    while (i < PADDLE_VARIABLES && !span_is(variable, VARIABLES[i])) {
        i++;
    }
    return i;
}

static bool is_communicators(struct span variable)
{
    size_t length = strlen(COMMUNICATOR_PREFIX);
    return variable.length >= length &&
           span_is((struct span){variable.bytes, length}, COMMUNICATOR_PREFIX);
}

bool paddle_knows(struct span variable)
{
    return is_communicators(variable) || find_variable(variable) < PADDLE_VARIABLES;
}

bool paddle_set(struct options *options, struct span variable, const char *text, enum origin origin,
                const char *where, struct error *error)
{
    if (!is_communicators(variable)) {
        return setting_set(&options->paddle[find_variable(variable)], text, origin, where, error);
    }
    size_t skipped = strlen(COMMUNICATOR_PREFIX);
    struct span name = {variable.bytes + skipped, variable.length - skipped};
    const struct option *option = option_find(name);
    if (!option || !option->communicator) {
        log_warning("ignoring %s, which is no knob of the communicator (nearest: --%s)", where,
                    option_nearest(name)->name);
        return true;
    }
    /* Where both names of a knob are set, the present one counts, whichever comes first. */
    bool outranked =
        option_has_alias(option, name) && options->settings[option - OPTIONS].origin == origin;
    return outranked || options_set(options, option, text, origin, where, error);
}

bool paddle_apply_switches(struct options *options, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(SWITCHES); i++) {
        const struct setting *setting = &options->paddle[i];
        bool on = false;
        if (setting->text && *setting->text &&
            !value_to_switch(span_trim(span_of(setting->text)), &on)) {
            return FAIL(error, STATUS_INVALID, "%s: %s is neither 1 nor 0", setting->where,
                        span_quote(span_of(setting->text)).text);
        }
        for (size_t j = 0; on && j < COUNT_OF(SWITCHES[i]) && SWITCHES[i][j][0]; j++) {
            const char *const *implied = SWITCHES[i][j];
            TRY(options_set(options, option_named(implied[0]), implied[1], setting->origin,
                            setting->where, error));
        }
    }
    return true;
}

/* NULL if it is unset or empty. */
static const struct setting *given(const struct options *options, enum variable variable)
{
    const struct setting *setting = &options->paddle[variable];
    return setting->text && *setting->text ? setting : NULL;
}

/* `text` is NULL for the setting's own. With no setting it does nothing. */
static bool imply(struct options *options, const char *name, const struct setting *setting,
                  const char *text, struct error *error)
{
    return !setting || options_set(options, option_named(name), text ? text : setting->text,
                                   setting->origin, setting->where, error);
}

static bool imply_trainers(struct options *options, struct error *error)
{
    const struct setting *number = given(options, TRAINERS_NUM);
    const struct setting *list = given(options, TRAINERS);
    uint64_t count = 0;
    if (number || !list || span_to_unsigned(span_trim(span_of(list->text)), &count)) {
        return imply(options, "trainers", number ? number : list, NULL, error);
    }
    for (struct span rest = span_of(list->text), item; span_split(&rest, ',', &item);) {
        count += span_trim(item).length > 0;
    }
    char text[24];
    text_format(text, sizeof text, "%ju", (uintmax_t)count);
    return imply(options, "trainers", list, text, error);
}

static bool read_count(const struct setting *setting, uint64_t *count, struct error *error)
{
    if (setting && !span_to_unsigned(span_trim(span_of(setting->text)), count)) {
        return FAIL(error, STATUS_INVALID, "%s: %s is not a whole number", setting->where,
                    span_quote(span_of(setting->text)).text);
    }
    return true;
}

static bool imply_endpoint(struct options *options, struct error *error)
{
    const struct setting *host = given(options, POD_IP);
    uint64_t port = 0;
    if (given(options, CURRENT_ENDPOINT) || !host || !given(options, PORT)) {
        return imply(options, "current-endpoint", given(options, CURRENT_ENDPOINT), NULL, error);
    }
    TRY(read_count(given(options, PORT), &port, error));
    return imply(options, "current-endpoint", host, address_format(span_of(host->text), port).text,
                 error);
}

/* A request is sent again for as long as it takes, so the tries add up to one deadline. */
static bool imply_timeout(struct options *options, struct error *error)
{
    const struct setting *deadline = given(options, RPC_DEADLINE);
    uint64_t deadline_ms = 180000;
    uint64_t retries = 0;
    TRY(read_count(deadline, &deadline_ms, error));
    TRY(read_count(given(options, RPC_RETRIES), &retries, error));
    char text[32];
    text_format(text, sizeof text, "%.15g",
                fmin(fmax((double)deadline_ms / 1000 * ((double)retries + 1), 1), 1e9));
    return imply(options, "peer-timeout", deadline ? deadline : given(options, RPC_RETRIES), text,
                 error);
}

bool paddle_apply_cluster(struct options *options, struct error *error)
{
    const struct setting *list = given(options, PSERVER_LIST);
    TRY(imply(options, "endpoints", list ? list : given(options, PSERVER_ENDPOINTS), NULL, error));
    TRY(imply_endpoint(options, error));
    TRY(imply_trainers(options, error));
    TRY(imply(options, "trainer-id", given(options, TRAINER_ID), NULL, error));
    TRY(imply(options, "threads", given(options, CPU_NUM), NULL, error));
    TRY(imply(options, "role", given(options, TRAINING_ROLE), NULL, error));
    return imply_timeout(options, error);
}

void paddle_warn_of_batch_size(const struct options *options)
{
    const struct job *job = &options->job;
    uint64_t threads = job->cluster.trainers * job->cluster.threads;
    bool placed =
        given(options, TRAINERS_NUM) || given(options, TRAINERS) || given(options, CPU_NUM);
    if (placed && threads > 1 && job->cluster.trainer_id == 0 &&
        job->launch.role != MEMBER_PSERVER && !options_given(options, "mode")) {
        log_warning("Paddle's batch size is for each thread, but in sync mode --batch-size is a "
                    "whole step's. For %ju on each of %ju threads, give --mode sync --batch-size "
                    "%ju, or --mode async",
                    (uintmax_t)job->training.batch_size, (uintmax_t)threads,
                    (uintmax_t)(job->training.batch_size * threads));
    }
}
