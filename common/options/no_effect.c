/* A rule names some options, the commands and conditions under which they have no effect, and the
 * reason. An option is reported once, under the first rule that holds.
 *
 * A job file or an environment may serve every command, and may be all of --print-config's output.
 * So its keys are not held against a command that has no use for them, nor against any job if they
 * only restate a default. */
#include "common/options/no_effect.h"

#include "common/base/log.h"
#include "common/options/defaults.h"
#include "common/options/value.h"

enum test {
    TEST_IS,      /* the value is one of the words */
    TEST_IS_NOT,  /* it is none of them */
    TEST_OMITS,   /* the given text does not contain the word */
    TEST_GIVEN,   /* it has a value, which is not 0 */
    TEST_MISSING, /* the opposite */
};

struct condition {
    const char *option;
    enum test test;
    const char *words;
};

/* A list of options is their names between spaces, where a..b is a run of the table's rows. */
struct rule {
    const char *commands;
    const char *options;
    const char *reason;       /* follows "no effect"; $ is the first condition's value */
    struct condition when[5]; /* all of them must hold */
    bool all_but;             /* the rule is of every other option, and only of flags */
    bool flags_only;          /* a job file or launch script may set them for other jobs */
};

/* clang-format off */
#define IS(option, words) {option, TEST_IS, words}
#define IS_NOT(option, words) {option, TEST_IS_NOT, words}
#define OMITS(option, word) {option, TEST_OMITS, word}
#define WITH(option) {option, TEST_GIVEN, NULL}
#define WITHOUT(option) {option, TEST_MISSING, NULL}
/* clang-format on */
#define WHEN(...) .when = {__VA_ARGS__}
#define NO_DEV WITHOUT("dev"), WITHOUT("dev-share"), IS("do-val", "true")

#define TRAINING "run trainer compare grid"
#define JOB "train..use-cuda"
#define ACCESS "token-file..insecure"
#define READING                                                                                  \
    "format pipe-command max-bad-lines bad-lines-file multi-separator columns..decimal threads " \
    "trainer-id device use-cuda cpu-level"
#define SAVING "save-steps..incremental"
#define PUBLISHING "publish-steps publish-seconds"
#define GATED "with a gate, since only the final model is then published"

static const char EVERY_PROGRAM_READS[] = "peer-timeout parent-pid config..version";
static const char AUTO_MAY_CHOOSE[] = "dev-share label..early-stop";

static const struct rule RULES[] = {
    /* Likely mix-ups. */
    {"run trainer", "output", "on training, whose model --export writes", .flags_only = true},
    {"run trainer", "from", "on training, which starts from --init-params or --continue-from",
     .flags_only = true},
    {"run trainer", "grid..grid-dir", "on a single job, since sounder grid runs the search",
     .flags_only = true},
    {TRAINING, "by..max-auc-drop", "on training, since sounder evaluate does that afterwards",
     .flags_only = true},

    /* What each command reads. A pserver says nothing: it may be given the trainers' flags. */
    {"run", JOB " auto", "on sounder run, since only other commands read this", .all_but = true},
    {"trainer", JOB, "on a trainer, since only a command of sounder reads this", .all_but = true},
    {"compare", JOB " delta..auc-delta", "on sounder compare, since only other commands read this",
     .all_but = true},
    {"grid", JOB " grid..grid-dir", "on sounder grid, since only other commands read this",
     .all_but = true},
    {"predict", READING " from input outputs keep output",
     "on sounder predict, which only scores, with the saved model's own settings", .all_but = true},
    {"evaluate",
     READING " from test seed group-by min-auc..max-calibration summary report curves "
             "by..max-auc-drop",
     "on sounder evaluate, which judges the saved model with its own settings", .all_but = true},
    {"serve", ACCESS " from listen http-listen model-name threads cpu-level metrics-listen",
     "on sounder serve, which only answers requests, with the saved model's own settings",
     .all_but = true},
    {"export", "from output", "on sounder export, which writes the model as it was saved",
     .all_but = true},
    {"lookup", "from column", "on sounder lookup, which prints embeddings as they were saved",
     .all_but = true},
    {"inspect", "train format pipe-command label..decimal model input examples",
     "on sounder inspect, which only shows how data is read", .all_but = true},
    {"model", "format label..batch-norm optimizer..ftrl-beta from",
     "on sounder model, which only shows a model's structure", .all_but = true},
    {"status", ACCESS " endpoints job-name json watch",
     "on sounder status, which only asks a running job how it is", .all_but = true},
    {"synth", "examples output seed", "on sounder synth, whose data has a fixed form",
     .all_but = true},

    /* What a command decides for itself. */
    {"compare", "shuffle shuffle-window split",
     "on sounder compare, which gives both runs the same examples in order", .flags_only = true},
    {"compare",
     SAVING " " PUBLISHING
            " checkpoints export publish max-restarts keep-serving summary loss-log curves",
     "on sounder compare, which keeps neither run", .flags_only = true},
    {"grid",
     "checkpoints export publish summary loss-log curves log-dir bad-lines-file keep-serving",
     "on sounder grid, which keeps each point's model, log and results in --grid-dir",
     .flags_only = true},
    {"compare grid", "endpoints listen launcher..port",
     "on this command, which starts its own processes on this host", .flags_only = true},
    {"trainer", "launcher role node-ips..port max-restarts",
     "on a trainer, since only sounder run starts processes", .flags_only = true},
    {"trainer", "pservers",
     "on a trainer, which works alone without --endpoints; sounder run starts pservers",
     WHEN(WITHOUT("endpoints"))},
    {"grid", "batch-size", "beside --grid-bsz", WHEN(WITH("grid-bsz")), .flags_only = true},
    {"grid", "epochs", "beside --grid-epoch", WHEN(WITH("grid-epoch")), .flags_only = true},
    {"grid", "lr", "beside --grid-lr", WHEN(WITH("grid-lr")), .flags_only = true},
    {"compare", "auc-delta", "without --baseline", WHEN(WITHOUT("baseline")), .flags_only = true},
    {"model", "format label..decimal dim..ftrl-beta", "with --from, whose model is already built",
     WHEN(WITH("from"), WITHOUT("model")), .flags_only = true},

    /* The data and the model. */
    {TRAINING " inspect model",
     "label dense categorical..multi pooling features ignore hidden..cross-layers dropout "
     "batch-norm",
     "with a model file, which has its own columns and layers", WHEN(IS("model", ANY_MODEL_FILE))},
    {TRAINING " model", "dim embedding-scale", "on the $ model, whose tables have a fixed form",
     WHEN(IS("model", "lr ctr"))},
    {TRAINING " model", "hidden dropout batch-norm",
     "on the $ model, which has no hidden layers to configure", WHEN(IS("model", "lr fm ctr"))},
    {TRAINING " model", "cross-layers", "on the $ model, since only dcn has a cross network",
     WHEN(IS_NOT("model", "dcn"))},
    {TRAINING " model", "bottom-hidden", "on the $ model, since only dlrm has a bottom network",
     WHEN(IS_NOT("model", "dlrm"))},
    {TRAINING, "buckets", "without --dense-transform bucket, or NAME:bucket in --dense",
     WHEN(IS_NOT("dense-transform", "bucket"), OMITS("dense", "bucket"))},
    {TRAINING, "shuffle-window", "with --shuffle false", WHEN(IS("shuffle", "false"))},

    /* Updates. A model file may give a table an optimizer of its own. */
    {TRAINING, "momentum", "unless --optimizer or --sparse-optimizer is momentum",
     WHEN(IS_NOT("optimizer", "momentum"), IS_NOT("sparse-optimizer", "momentum"),
          IS_NOT("model", ANY_MODEL_FILE))},
    {TRAINING, "ftrl-l1..ftrl-beta", "unless --optimizer or --sparse-optimizer is ftrl",
     WHEN(IS_NOT("optimizer", "ftrl"), IS_NOT("sparse-optimizer", "ftrl"),
          IS_NOT("model", ANY_MODEL_FILE))},
    {TRAINING, "l2-rows", "on sgd without --l2, --sparse-l2 or --weight-decay",
     WHEN(IS("sparse-optimizer", "sgd"), WITHOUT("l2"), WITHOUT("sparse-l2"),
          WITHOUT("weight-decay"), IS_NOT("model", ANY_MODEL_FILE))},
    {TRAINING, "lr-decay-steps", "with --lr-schedule $, since only exponential decays by steps",
     WHEN(IS_NOT("lr-schedule", "exponential"))},
    {TRAINING, "lr-decay-rate",
     "with --lr-schedule $, since only exponential and plateau decay by a factor",
     WHEN(IS_NOT("lr-schedule", "exponential plateau"))},
    {TRAINING, "admit-sketch", "without an --admit-count above 1", WHEN(IS("admit-count", "1"))},

    /* Evaluation. --early-stop without --dev is an error. */
    {TRAINING, "validation-steps", "without --dev or --dev-share", WHEN(NO_DEV)},
    {"run trainer compare", "metric metric-head",
     "without --dev or --dev-share, on which the best model is chosen", WHEN(NO_DEV),
     .flags_only = true},

    /* Modes and the cluster. */
    {TRAINING, "staleness-control max-staleness", "in $ mode (see --mode)",
     WHEN(IS("mode", "sync"))},
    {TRAINING, "geo-steps geo-cache-rows", "in $ mode (see --mode)", WHEN(IS_NOT("mode", "geo"))},
    {TRAINING, "send-queue-size..fake-rpc", "in $ mode (see --mode)",
     WHEN(IS_NOT("mode", "async"))},
    {TRAINING, "min-send-grad-num-before-recv", "with --independent-recv-thread false",
     WHEN(IS("independent-recv-thread", "false")), .flags_only = true},
    {"run trainer grid", ACCESS " max-staleness server-threads listen keep-serving min-trainers",
     "on a job with no pservers, which is one process",
     WHEN(WITHOUT("pservers"), WITHOUT("endpoints"), WITHOUT("node-ips")), .flags_only = true},
    {TRAINING, "rejoin-seconds", "without --min-trainers", WHEN(WITHOUT("min-trainers"))},
    {TRAINING " status", "tls-own-name", "without --tls-cert", WHEN(WITHOUT("tls-cert")),
     .flags_only = true},
    {"run", "node-id..nproc-per-node", "without --node-ips", WHEN(WITHOUT("node-ips"))},
    {"run", "port", "beside --endpoints, which has the ports", WHEN(WITH("endpoints"))},

    /* Saving. A grid gives each point its --checkpoints. */
    {"run trainer", SAVING " max-restarts", "without --checkpoints", WHEN(WITHOUT("checkpoints"))},
    {TRAINING, "change-columns", "without --continue-from", WHEN(WITHOUT("continue-from"))},
    {TRAINING, PUBLISHING, "without --publish", WHEN(WITHOUT("publish"))},
    {TRAINING, PUBLISHING, GATED, WHEN(WITH("min-auc"))},
    {TRAINING, PUBLISHING, GATED, WHEN(WITH("min-calibration"))},
    {TRAINING, PUBLISHING, GATED, WHEN(WITH("max-calibration"))},
    {TRAINING, "wait-seconds", "without --wait-for", WHEN(WITHOUT("wait-for"))},
};

static bool has_word(const char *words, const char *sought)
{
    bool found = false;
    for (struct span rest = span_of(words), word; span_next_word(&rest, &word);) {
        found |= span_is(word, sought);
    }
    return found;
}

struct option_set {
    bool has[OPTIONS_MAX]; /* by place in OPTIONS */
};

static struct option_set options_listed(const char *list)
{
    struct option_set set = {0};
    for (struct span rest = span_of(list), word; span_next_word(&rest, &word);) {
        char name[2 * NAME_BYTES];
        text_format(name, sizeof name, "%.*s", (int)word.length, word.bytes);
        char *dots = strstr(name, "..");
        if (dots) {
            *dots = '\0';
        }
        const struct option *first = option_named(name);
        const struct option *last = dots ? option_named(dots + 2) : first;
        for (const struct option *option = first; option <= last; option++) {
            set.has[option - OPTIONS] = true;
        }
    }
    return set;
}

static struct value_text value_of(const struct options *options, const struct option *option)
{
    return option->takes_path && model_is_file(&options->job.model)
               ? (struct value_text){ANY_MODEL_FILE}
               : value_format(option, &options->job);
}

static bool is_on_grid(const struct options *options, const char *command,
                       const struct option *option)
{
    if (strcmp(command, "grid") != 0) {
        return false;
    }
    const char *axes = options_given_text(options, option_named("grid"));
    struct span rest = span_of(axes ? axes : "");
    bool found = false;
    for (struct span axis, name; span_split(&rest, '\n', &axis);) {
        found |= span_split(&axis, '=', &name) && option_find(span_trim(name)) == option;
    }
    return found;
}

/* Whether a search has yet to settle the option's value. */
static bool may_vary(const struct options *options, const char *command,
                     const struct option *option)
{
    return is_on_grid(options, command, option) ||
           (options->job.tool.automatic && strcmp(command, "run") == 0 &&
            !options_given_text(options, option) &&
            options_listed(AUTO_MAY_CHOOSE).has[option - OPTIONS]);
}

static bool holds(const struct condition *condition, const struct options *options)
{
    const struct option *option = option_named(condition->option);
    const char *given = options_given_text(options, option);
    struct value_text value = value_of(options, option);
    if (condition->test == TEST_OMITS) {
        return !given || !strcasestr(given, condition->words);
    }
    if (condition->test == TEST_GIVEN || condition->test == TEST_MISSING) {
        bool is_number = option->type == OPTION_INTEGER || option->type == OPTION_NUMBER;
        bool is_set = given && !(is_number && strtod(value.text, NULL) == 0);
        return is_set == (condition->test == TEST_GIVEN);
    }
    return has_word(condition->words, value.text) == (condition->test == TEST_IS);
}

static bool applies(const struct rule *rule, const struct options *options, const char *command)
{
    bool all_hold = has_word(rule->commands, command);
    for (size_t i = 0; i < COUNT_OF(rule->when) && rule->when[i].option; i++) {
        all_hold &= holds(&rule->when[i], options) &&
                    !may_vary(options, command, option_named(rule->when[i].option));
    }
    return all_hold;
}

/* Whether the option would have the same value had it not been given. */
static bool restates_default(const struct options *options, const struct option *option)
{
    if (option->type == OPTION_PATHS || option->type == OPTION_ADDRESSES) {
        return false;
    }
    /* The copy borrows every text and list, so a list's default is parsed apart. */
    struct options without = option->fallback ? (struct options){0} : *options;
    without.settings[option - OPTIONS].text = NULL;
    bool parsed = value_parse(option, option->fallback, &without.job, &(struct error){0});
    if (!option->fallback) {
        defaults_derive(&without);
    }
    bool same = parsed && strcmp(value_format(option, &without.job).text,
                                 value_format(option, &options->job).text) == 0;
    value_close(option, &without.job);
    return same;
}

static bool is_meant(const struct rule *rule, const struct options *options, const char *command,
                     const struct option *option)
{
    if (!options_given_text(options, option)) {
        return is_on_grid(options, command, option);
    }
    enum origin origin = options->settings[option - OPTIONS].origin;
    if (origin == ORIGIN_FLAG || rule->all_but || rule->flags_only) {
        return origin == ORIGIN_FLAG;
    }
    return origin < ORIGIN_FILE || !restates_default(options, option);
}

static void warn(const struct rule *rule, const struct options *options, const char *names)
{
    const char *mark = strchr(rule->reason, '$');
    if (mark) {
        log_warning("no effect %.*s%s%s: %s", (int)(mark - rule->reason), rule->reason,
                    value_of(options, option_named(rule->when[0].option)).text, mark + 1, names);
    } else {
        log_warning("no effect %s: %s", rule->reason, names);
    }
}

/* Marks those of `options` that have no effect on `job`, and warns of the new ones if `warns`. */
static void report(const struct options *options, const struct options *job, const char *command,
                   bool reported[OPTIONS_MAX], bool warns)
{
    struct option_set always_read = options_listed(EVERY_PROGRAM_READS);
    for (const struct rule *rule = RULES; rule < RULES + COUNT_OF(RULES); rule++) {
        if (!applies(rule, job, command)) {
            continue;
        }
        struct option_set listed = options_listed(rule->options);
        char names[ERROR_MESSAGE_BYTES] = "";
        for (size_t i = 0; i < OPTION_COUNT; i++) {
            if (listed.has[i] == rule->all_but || always_read.has[i] || reported[i]) {
                continue;
            }
            bool is_set = options->settings[i].text || is_on_grid(options, command, &OPTIONS[i]);
            if (is_set && is_meant(rule, options, command, &OPTIONS[i])) {
                text_append(names, sizeof names, "%s--%s", *names ? ", " : "", OPTIONS[i].name);
                reported[i] = true;
            }
        }
        if (*names && warns) {
            warn(rule, job, names);
        }
    }
}

void no_effect_warn(const struct options *options, const char *command)
{
    bool reported[OPTIONS_MAX] = {false};
    report(options, options, command, reported, true);
}

void no_effect_warn_after_auto(const struct options *given, const struct options *chosen)
{
    bool reported[OPTIONS_MAX] = {false};
    report(given, given, "run", reported, false);
    report(given, chosen, "run", reported, true);
}

void no_effect_warn_without_lists(const struct column_settings *columns)
{
    if (strcmp(columns->pooling, option_named("pooling")->fallback) != 0) {
        log_warning("no effect on this data, where no column holds several ids (see --multi): "
                    "--pooling");
    }
}
