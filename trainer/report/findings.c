#include "trainer/report/findings.h"

#include <inttypes.h>
#include <math.h>

#include "common/base/json.h"
#include "common/checkpoint/quality.h"
#include "common/options/value.h"
#include "trainer/report/html.h"

enum {
    OPEN_ROWS_MAX = 30 /* a longer table folds the rest away */
};

static const char *name_metric(const char *key)
{
    static const char *const NAMES[][2] = {{"auc", "AUC"},
                                           {"logloss", "log loss"},
                                           {"group_auc", "group AUC"},
                                           {"rmse", "RMSE"},
                                           {"mae", "MAE"}};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (strcmp(NAMES[i][0], key) == 0) {
            return NAMES[i][1];
        }
    }
    return key;
}

static const json_t *of_head(const json_t *figures, const char *head)
{
    return head ? json_object_get(json_object_get(figures, "heads"), head) : figures;
}

static void begin_table(FILE *page, size_t rows)
{
    if (rows > OPEN_ROWS_MAX) {
        fprintf(page, "<details class=\"folds\"><summary>All %zu rows</summary></details>", rows);
    }
    fputs("<section><table>", page);
}

static void begin_row(FILE *page, size_t row, const char *name)
{
    fprintf(page, "<tr%s><td class=\"name\">", row < OPEN_ROWS_MAX ? "" : " class=\"folded\"");
    if (*name) {
        html_text(page, name);
    } else {
        fputs("<em>empty</em>", page);
    }
    fputs("</td>", page);
}

void findings_write_difference(FILE *page, const json_t *summary)
{
    static const struct {
        const char *key;
        const char *name;
        double better; /* the sign of an improvement */
    } ROWS[] = {{"auc_difference", "AUC", 1}, {"logloss_difference", "log loss", -1}};
    const json_t *against = json_object_get(summary, "against");
    if (!json_object_get(against, ROWS[0].key)) {
        return;
    }
    fprintf(page,
            "<h2>Difference</h2><p>The first model's figure less the second's, on the same %" PRIu64
            " examples.</p>\n<section><table><tr><th>figure</th><th>difference</th>"
            "<th>95%% interval</th><th>the first is</th></tr>\n",
            json_count_at(against, "examples"));
    for (size_t i = 0; i < COUNT_OF(ROWS); i++) {
        const json_t *difference = json_object_get(against, ROWS[i].key);
        double value = json_figure_at(difference, "value");
        double low = json_figure_at(difference, "low");
        double high = json_figure_at(difference, "high");
        const char *verdict = value * ROWS[i].better > 0 ? "better" : "worse";
        fprintf(page, "<tr><td>%s</td><td>%+.5f</td><td>%+.5f to %+.5f</td><td>%s</td></tr>\n",
                ROWS[i].name, value, low, high,
                low > 0 || high < 0 ? verdict : "not clearly different");
    }
    fputs("</table></section>\n", page);
}

static const struct {
    const char *key;
    int decimals;
    bool is_lead;
} SEGMENT_FIGURES[] = {{"examples", 0, false},  {"auc", 4, true},      {"rmse", 4, true},
                       {"recall", 4, true},     {"logloss", 4, false}, {"calibration", 3, false},
                       {"group_auc", 4, false}, {"mae", 4, false}};

/* NaN if no segment has that figure. */
static double find_greatest(json_t *segments, const char *head, const char *key)
{
    double greatest = NAN;
    for (void *at = json_object_iter(segments); at; at = json_object_iter_next(segments, at)) {
        greatest = fmax(greatest, json_figure_at(of_head(json_object_iter_value(at), head), key));
    }
    return greatest;
}

void findings_write_segments(FILE *page, const json_t *summary, const char *head)
{
    json_t *segments = json_object_get(summary, "segments");
    if (!segments) {
        return;
    }
    fputs(head ? "<h3>Segments</h3>\n" : "<h2>Segments</h2>\n", page);
    begin_table(page, json_object_size(segments));
    fputs("<tr><th class=\"name\">", page);
    html_text(page, json_string_value(json_object_get(summary, "by")));
    fputs("</th>", page);
    double greatest[COUNT_OF(SEGMENT_FIGURES)];
    for (size_t f = 0; f < COUNT_OF(SEGMENT_FIGURES); f++) {
        greatest[f] = find_greatest(segments, head, SEGMENT_FIGURES[f].key);
        if (!isnan(greatest[f])) {
            fprintf(page, "<th>%s</th>%s", name_metric(SEGMENT_FIGURES[f].key),
                    SEGMENT_FIGURES[f].is_lead ? "<th class=\"bar wide\"></th>" : "");
        }
    }
    fputs("</tr>\n", page);
    size_t row = 0;
    for (void *at = json_object_iter(segments); at; at = json_object_iter_next(segments, at)) {
        begin_row(page, row++, json_object_iter_key(at));
        for (size_t f = 0; f < COUNT_OF(SEGMENT_FIGURES); f++) {
            const char *key = SEGMENT_FIGURES[f].key;
            double value = json_figure_at(of_head(json_object_iter_value(at), head), key);
            if (isnan(greatest[f])) {
                continue;
            }
            html_figure(page, value, SEGMENT_FIGURES[f].decimals);
            /* An AUC's bar starts at that of chance. */
            double least = strcmp(key, "auc") == 0 ? 0.5 : 0;
            if (SEGMENT_FIGURES[f].is_lead) {
                html_bar(page, fmax(value - least, 0) / (greatest[f] - least), "wide");
            }
        }
        fputs("</tr>\n", page);
    }
    fputs("</table></section>\n", page);
}

void findings_write_importance(FILE *page, const json_t *summary, const char *head)
{
    json_t *losses = head ? json_object_get(json_object_get(summary, "head_importance"), head)
                          : json_object_get(summary, "importance");
    if (!losses) {
        return;
    }
    enum metric lead = quality_from_json(of_head(json_object_get(summary, "test"), head)).main.lead;
    fputs(head ? "<h3>Importance</h3>" : "<h2>Importance</h2>", page);
    fprintf(page, "<p>Each column is shuffled in turn, among %" PRIu64 " examples.</p>\n",
            json_count_at(summary, "importance_examples"));
    begin_table(page, json_object_size(losses));
    fprintf(page, "<tr><th>column</th><th>%s %s</th><th class=\"bar\"></th></tr>\n",
            name_metric(metric_key(lead)), lead == METRIC_RMSE ? "added" : "lost");
    double greatest = json_number_value(json_object_iter_value(json_object_iter(losses)));
    size_t row = 0;
    for (void *at = json_object_iter(losses); at; at = json_object_iter_next(losses, at)) {
        double loss = json_figure_at(losses, json_object_iter_key(at));
        begin_row(page, row++, json_object_iter_key(at));
        html_figure(page, loss, 5);
        html_bar(page, fmax(loss, 0) / greatest, "");
        fputs("</tr>\n", page);
    }
    fputs("</table></section>\n", page);
}

/* ---- A grid's options ---- */

static bool have_one_value(const struct report_run *a, const struct report_run *b,
                           const struct option *option)
{
    struct value_text scratch[2];
    return strcmp(options_text(a->options, option, &scratch[0]),
                  options_text(b->options, option, &scratch[1])) == 0;
}

bool findings_is_varied(const struct report *report, const struct option *option)
{
    bool is_given = false; /* and not only derived from one that is */
    bool differs = false;
    for (size_t r = 0; report->runs[0].options && r < report->run_count; r++) {
        is_given |= options_given_text(report->runs[r].options, option) != NULL;
        differs |= !have_one_value(&report->runs[0], &report->runs[r], option);
    }
    return is_given && differs;
}

/* The set that the runs are ranked on. */
static const char *ranking_set(const struct report *report)
{
    return json_object_get(report->runs[0].figures, "dev") ? "dev" : "test";
}

static double ranked_figure(const struct report *report, const struct report_run *run)
{
    struct quality quality = quality_from_json(json_object_get(run->figures, ranking_set(report)));
    double score = quality_score(&quality, &report->options->job.evaluation);
    return isinf(score) ? NAN : fabs(score);
}

/* The row of the value that run `first` has, unless a better run has it too. */
static void write_effect(FILE *page, const struct report *report, const struct option *option,
                         size_t first)
{
    const struct report_run *runs = report->runs;
    for (size_t r = 0; r < first; r++) {
        if (have_one_value(&runs[r], &runs[first], option)) {
            return;
        }
    }
    size_t count = 0;
    double sum = 0;
    for (size_t r = first; r < report->run_count; r++) {
        double figure =
            have_one_value(&runs[r], &runs[first], option) ? ranked_figure(report, &runs[r]) : NAN;
        count += isnan(figure) ? 0U : 1U;
        sum += isnan(figure) ? 0 : figure;
    }
    struct value_text scratch;
    fprintf(page, "<tr><td>%s%s</td><td>", first ? "" : "--", first ? "" : option->name);
    html_text(page, options_text(runs[first].options, option, &scratch));
    fprintf(page, "</td><td>%zu</td>", count);
    html_figure(page, ranked_figure(report, &runs[first]), 4);
    html_figure(page, count ? sum / (double)count : NAN, 4);
    fputs("</tr>\n", page);
}

void findings_write_effects(FILE *page, const struct report *report)
{
    size_t varied = 0;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        varied += findings_is_varied(report, &OPTIONS[i]);
    }
    if (varied < 2) {
        return; /* the runs' own table says as much */
    }
    const char *set = ranking_set(report);
    struct quality best = quality_from_json(json_object_get(report->runs[0].figures, set));
    const char *metric =
        name_metric(metric_key(quality_criterion(&best, &report->options->job.evaluation).metric));
    fprintf(page,
            "<h2>Each option</h2>\n<section><table><tr><th>option</th><th>value</th>"
            "<th>finished runs</th><th>best %s %s</th><th>mean</th></tr>\n",
            set, metric);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        size_t runs = findings_is_varied(report, &OPTIONS[i]) ? report->run_count : 0;
        for (size_t r = 0; r < runs; r++) {
            write_effect(page, report, &OPTIONS[i], r);
        }
    }
    fputs("</table></section>\n", page);
}
