/* sounder synth: Criteo-format examples whose labels follow a hidden logistic model.
 *
 * Each category is drawn from a Zipf distribution, as real ids roughly are. The hidden model is the
 * same for every --seed, so two seeds give a training set and a test set. */
#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/base/random.h"

enum {
    NUMBERS = 13,
    CATEGORIES = 26,
    RANKS = 1000000,
    NUMBER_END = 100,
    LINE_BYTES = 512
};

static const double ZIPF_EXPONENT = 1.1;
static const double BASE_LOGIT = -1.4;
static const double CATEGORY_EFFECT = 0.5; /* the most that one category moves the logit */
static const double NUMBER_EFFECT = 0.3;
static const double MEAN_LOG_NUMBER = 3.6;

static double *zipf_cumulative(struct error *error)
{
    double *cumulative = allocate(RANKS, sizeof(double), error);
    double total = 0;
    for (size_t rank = 0; cumulative && rank < RANKS; rank++) {
        total += pow((double)rank + 1, -ZIPF_EXPONENT);
        cumulative[rank] = total;
    }
    return cumulative;
}

static uint64_t draw_rank(const double *cumulative, struct random *random)
{
    double target = random_unit(random) * cumulative[RANKS - 1];
    const double *first = cumulative;
    for (size_t count = RANKS; count > 1; count -= count / 2) {
        first += first[count / 2 - 1] < target ? count / 2 : 0;
    }
    return (uint64_t)(first - cumulative);
}

/* From -1 to 1. */
static double hidden_weight(uint64_t feature)
{
    return 2 * random_unit(&(struct random){feature, 0}) - 1;
}

static size_t make_line(char *line, const double *cumulative, struct random *random)
{
    double logit = BASE_LOGIT;
    char *at = line + 1;
    for (uint64_t n = 0; n < NUMBERS; n++) {
        uint32_t number = random_below(random, NUMBER_END);
        logit += NUMBER_EFFECT * hidden_weight(n) * (log1p(number) - MEAN_LOG_NUMBER);
        *at++ = '\t';
        if (number >= 10) {
            *at++ = (char)('0' + number / 10);
        }
        *at++ = (char)('0' + number % 10);
    }
    for (uint64_t c = 0; c < CATEGORIES; c++) {
        uint64_t id = random_at(c, draw_rank(cumulative, random));
        logit += CATEGORY_EFFECT * hidden_weight(id);
        *at++ = '\t';
        for (int shift = 28; shift >= 0; shift -= 4) {
            *at++ = "0123456789abcdef"[id >> shift & 15];
        }
    }
    line[0] = random_unit(random) < 1 / (1 + exp(-logit)) ? '1' : '0';
    *at++ = '\n';
    return (size_t)(at - line);
}

/* zlib's mode "T" writes plain text. */
static gzFile open_output(const char *path)
{
    const char *suffix = strrchr(path, '.');
    const char *mode = suffix && strcmp(suffix, ".gz") == 0 ? "wb1" : "wbT";
    return strcmp(path, "-") == 0 ? gzdopen(dup(STDOUT_FILENO), mode) : gzopen(path, mode);
}

static bool write_examples(const struct tool_settings *tool, uint64_t seed,
                           const double *cumulative, struct error *error)
{
    gzFile output = open_output(tool->output);
    if (!output) {
        return FAIL(error, STATUS_INVALID, "cannot write %s: %s", tool->output, strerror(errno));
    }
    struct random random = {hash_mix(seed), 0};
    bool ok = true;
    for (uint64_t e = 0; ok && e < tool->examples; e++) {
        char line[LINE_BYTES];
        ok = gzwrite(output, line, (unsigned)make_line(line, cumulative, &random)) > 0;
    }
    ok = gzclose(output) == Z_OK && ok;
    if (!ok) {
        return FAIL(error, STATUS_FAILED, "cannot write %s: %s", tool->output, strerror(errno));
    }
    return true;
}

static int run(const struct options *options)
{
    if (!options->job.tool.output) {
        log_error("--output is needed: the file to write, or - for standard output");
        return EXIT_FATAL;
    }
    struct error error;
    double *cumulative = zipf_cumulative(&error);
    bool ok = cumulative &&
              write_examples(&options->job.tool, options->job.model.seed, cumulative, &error);
    free(cumulative);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_SYNTH = {
    .name = "sounder",
    .usage = "Usage: sounder synth --examples N --output FILE [--seed N]\n"
             "Writes learnable Criteo-format data. Use another --seed for a test set.\n",
    .run = run};
