#include "common/data/features/label_checks.h"

#include <float.h>
#include <math.h>

#include "common/base/log.h"
#include "common/base/unicode.h"

enum {
    EXAMPLES_OF_FILE = 2000,
    FILES_MAX = 8,
    SPELLINGS_MAX = 6,
    SPELLING_BYTES = 64,
    SUMMED_EXAMPLES_MIN = 10,
    SUMMED_EXAMPLES_MAX = 100000,
};

struct label_checks {
    struct example example;
    size_t examples;
    size_t clicks;
    char negatives[SPELLINGS_MAX][SPELLING_BYTES]; /* folded */
    size_t spellings;
};

static void note_negative(struct label_checks *checks, struct cell cell)
{
    char folded[SPELLING_BYTES];
    struct real_text digits;
    if (checks->spellings == SPELLINGS_MAX || !cell_make_text(&cell, &digits, &(struct error){0}) ||
        !text_normalize(cell_without_zero_fraction(cell.text, '.'), true, folded, sizeof folded)) {
        return;
    }
    for (size_t i = 0; i < checks->spellings; i++) {
        if (strcmp(checks->negatives[i], folded) == 0) {
            return;
        }
    }
    memcpy(checks->negatives[checks->spellings++], folded, sizeof folded);
}

/* A bad line is for training to report. */
static bool sample_label(void *context, struct span line, struct record record, struct error *error)
{
    struct label_checks *checks = context;
    const struct feature_schema *features = record.dialect->features;
    const struct column *label = feature_schema_find_role(features, ROLE_LABEL);
    if (!format_read_example(line, record.dialect, &checks->example, error)) {
        return true;
    }
    checks->examples++;
    checks->clicks += checks->example.label > 0;
    if (label && checks->example.label == 0 &&
        format_note_cells(line, record.dialect, &checks->example, error)) {
        size_t column = (size_t)(label - features->columns.items);
        note_negative(checks, example_latest_cell(&checks->example, column)->cell);
    }
    return true;
}

static void warn(const struct label_checks *checks, const struct label_rule *rule)
{
    if (rule->has_threshold) {
        if (checks->clicks == 0 || checks->clicks == checks->examples) {
            log_warning("%s of the first %zu labels reach --label-threshold %g",
                        checks->clicks ? "all" : "none", checks->examples, rule->threshold);
        }
    } else if (checks->clicks == 0) {
        log_warning("none of the first %zu labels is --positive %s", checks->examples,
                    rule->positive);
    } else if (checks->spellings > 1 && !strchr(rule->positive, ',')) {
        char list[ERROR_MESSAGE_BYTES / 2] = "";
        for (size_t i = 0; i < checks->spellings; i++) {
            text_append(list, sizeof list, "%s%s", i ? ", " : "",
                        span_quote(span_of(checks->negatives[i])).text);
        }
        log_warning("the label has %s%zu values, and all but --positive %s count as no click: %s; "
                    "--positive takes several between commas",
                    checks->spellings == SPELLINGS_MAX ? "at least " : "", checks->spellings + 1,
                    rule->positive, list);
    }
}

bool label_checks_warn(struct scanner like, size_t file, struct span head, struct error *error)
{
    const struct label_rule *rule = &like.features->label;
    const struct data_files *files = like.files;
    if (like.purpose == FOR_PREDICTION || !(*rule->positive || rule->has_threshold)) {
        return true;
    }
    struct label_checks checks = {0};
    bool ok = scanner_visit_head(like, file, head, EXAMPLES_OF_FILE, sample_label, &checks, error);
    size_t stride = howmany(files->paths.count - file, FILES_MAX);
    for (size_t i = files->paths.count - 1; ok && !files->command && i > file;
         i -= MIN(stride, i)) {
        if (files->stamps.items[i].kind == FILE_REGULAR) {
            /* So is a bad file. */
            scanner_visit_file(like, i, EXAMPLES_OF_FILE, sample_label, &checks,
                               &(struct error){0});
        }
    }
    if (ok && checks.examples > 0) {
        warn(&checks, rule);
    }
    example_close(&checks.example);
    return ok;
}

struct trial_sums {
    struct example example;
    size_t examples;
    double all;
    double most;
    struct line_name line; /* with the most */
};

/* A bad line is for training to report. */
static bool sum_trials(void *context, struct span line, struct record record, struct error *error)
{
    struct trial_sums *sums = context;
    if (!format_read_example(line, record.dialect, &sums->example, error)) {
        return true;
    }
    sums->examples++;
    sums->all += sums->example.weight;
    if (sums->example.weight > sums->most) {
        sums->most = sums->example.weight;
        sums->line = dialect_line_name(record.dialect, record.line);
    }
    return true;
}

bool label_checks_warn_of_totals(struct scanner like, size_t file, struct span head,
                                 struct error *error)
{
    if (like.purpose == FOR_PREDICTION || !like.features->label.counts_clicks) {
        return true;
    }
    struct trial_sums sums = {0};
    bool ok = scanner_visit_head(like, file, head, SUMMED_EXAMPLES_MAX, sum_trials, &sums, error);
    /* A weight is a float, so a large total is rounded. */
    if (ok && sums.examples >= SUMMED_EXAMPLES_MIN &&
        fabs(sums.all - 2 * sums.most) < sums.all * FLT_EPSILON) {
        log_warning("%s has as many --trials as all the other lines together; if it is a row of "
                    "totals, remove it",
                    sums.line.text);
    }
    example_close(&sums.example);
    return ok;
}
