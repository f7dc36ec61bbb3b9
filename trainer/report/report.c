#include "trainer/report/report.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/json.h"
#include "common/base/output_file.h"
#include "common/options/value.h"
#include "trainer/report/findings.h"
#include "trainer/report/html.h"

enum {
    CHARTED_RUNS_MAX = 14 /* more lines could not be told apart */
};

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<style>\n"
    "body{font:15px/1.4 system-ui,sans-serif;color:#222;max-width:1100px;margin:2em auto;padding:0 "
    "1em}\n"
    "section{overflow-x:auto}table{border-collapse:collapse}\n"
    "td,th{padding:.25em .7em;border-bottom:1px solid #ddd;text-align:right}\n"
    "td:first-child,th:first-child{text-align:left;white-space:nowrap}\n"
    ".options td{text-align:left;overflow-wrap:anywhere}\n"
    ".charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(420px,100%),1fr));gap:"
    "1.5em;margin-top:1.5em}\n"
    "figure{margin:0}figcaption{font-weight:600}text{font-size:12px;fill:#555}.grid{stroke:#e6e6e6}"
    "\n"
    "h1{overflow-wrap:anywhere;font-size:1.6em}h2{margin:1.5em 0 .5em}\n"
    "td.name,th.name{white-space:normal;overflow-wrap:anywhere;min-width:6em;max-width:24em}\n"
    ".bar{width:14em}.bar div{height:.8em;background:#0072b2}.varied{background:#f3f6f9}\n"
    ".folder{text-align:left;white-space:nowrap;color:#666}\n"
    "td.run{min-width:11em}.charts:not(:has(figure)){display:none}\n"
    "summary{cursor:pointer}.folds:not([open])+section .folded{display:none}\n"
    "@media(max-width:600px){body{font-size:14px}td,th{padding:.25em .4em}.wide{display:none}"
    ".bar{width:35%}text{font-size:14px}}\n"
    "</style>\n";

static const struct figure {
    const char *heading;
    const char *set; /* NULL for a figure of the whole job */
    const char *key;
    int decimals;
} FIGURES[] = {
    {"dev AUC", "dev", "auc", 4},
    {"dev log loss", "dev", "logloss", 4},
    {"dev group AUC", "dev", "group_auc", 4},
    {"test examples", "test", "examples", 0},
    {"test AUC", "test", "auc", 4},
    {"test log loss", "test", "logloss", 4},
    {"test group AUC", "test", "group_auc", 4},
    {"test accuracy", "test", "accuracy", 4},
    {"test calibration", "test", "calibration", 3},
    {"examples", NULL, "examples", 0},
    {"steps", NULL, "steps", 0},
    {"embeddings", NULL, "rows", 0},
    {"examples/s", NULL, "examples_per_s", 0},
    {"median staleness", NULL, "gradient_staleness_median", 0},
    {"most staleness", NULL, "gradient_staleness_max", 0},
};

static const struct figure HEAD_FIGURES[] = {
    {"dev AUC", "dev", "auc", 4},
    {"dev log loss", "dev", "logloss", 4},
    {"dev group AUC", "dev", "group_auc", 4},
    {"dev RMSE", "dev", "rmse", 4},
    {"dev MAE", "dev", "mae", 4},
    {"dev recall", "dev", "recall", 4},
    {"test AUC", "test", "auc", 4},
    {"test log loss", "test", "logloss", 4},
    {"test group AUC", "test", "group_auc", 4},
    {"test calibration", "test", "calibration", 3},
    {"test RMSE", "test", "rmse", 4},
    {"test MAE", "test", "mae", 4},
    {"test recall", "test", "recall", 4},
    {"test recall by chance", "test", "chance_recall", 4},
};

/* The part of a run's figures under that key, and within it that of a head, unless it is NULL. */
static json_t *part_of(const struct report_run *run, const char *key, const char *head)
{
    json_t *part = key ? json_object_get(run->figures, key) : run->figures;
    return head ? json_object_get(json_object_get(part, "heads"), head) : part;
}

static double figure_of(const struct report_run *run, const struct figure *figure, const char *head)
{
    return json_figure_at(part_of(run, figure->set, head), figure->key);
}

static void write_name(FILE *page, const struct report_run *run)
{
    html_text(page, run->name);
    fputs(run->figures ? "</td>" : " (failed)</td>", page);
}

/* A run that has options of its own goes by its rank and by those that were varied. Its name, which
 * is long, comes after its figures. */
static void begin_run(FILE *page, const struct report *report, size_t r, const bool *varied)
{
    const struct report_run *run = &report->runs[r];
    fputs(run->options ? "<td>" : "<td class=\"name run\">", page);
    if (r < CHARTED_RUNS_MAX) {
        html_swatch(page, r);
    }
    if (!run->options) {
        write_name(page, run);
        return;
    }
    fprintf(page, "%zu</td>", r + 1);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (varied[i]) {
            struct value_text scratch;
            fputs("<td class=\"varied\">", page);
            html_text(page, options_text(run->options, &OPTIONS[i], &scratch));
            fputs("</td>", page);
        }
    }
}

static void write_results(FILE *page, const struct report *report, const char *head)
{
    const struct figure *figures = head ? HEAD_FIGURES : FIGURES;
    size_t count = head ? COUNT_OF(HEAD_FIGURES) : COUNT_OF(FIGURES);
    bool shown[COUNT_OF(FIGURES) + COUNT_OF(HEAD_FIGURES)] = {false};
    bool varied[OPTIONS_MAX] = {false};
    fprintf(page, "<section><table><tr><th>%s</th>", report->of_saved_models ? "model" : "run");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        varied[i] = findings_is_varied(report, &OPTIONS[i]);
        if (varied[i]) {
            fprintf(page, "<th class=\"varied\">%s</th>", OPTIONS[i].name);
        }
    }
    for (size_t f = 0; f < count; f++) {
        for (size_t r = 0; r < report->run_count; r++) {
            double figure = figure_of(&report->runs[r], &figures[f], head);
            shown[f] |= !isnan(figure) && (figure != 0 || !strstr(figures[f].key, "staleness"));
        }
        if (shown[f]) {
            fprintf(page, "<th>%s</th>", figures[f].heading);
        }
    }
    fputs(report->runs[0].options ? "<th class=\"folder\">name</th>" : "", page);
    for (size_t r = 0; r < report->run_count; r++) {
        fputs("</tr>\n<tr>", page);
        begin_run(page, report, r, varied);
        for (size_t f = 0; f < count; f++) {
            if (shown[f]) {
                html_figure(page, figure_of(&report->runs[r], &figures[f], head),
                            figures[f].decimals);
            }
        }
        if (report->runs[r].options) {
            fputs("<td class=\"folder\">", page);
            write_name(page, &report->runs[r]);
        }
    }
    fputs("</tr></table></section>\n", page);
}

/* With `leaves_to_heads`, the charts that each head has of its own are left out. */
static void write_charts(FILE *page, const struct report *report, const char *head,
                         bool leaves_to_heads)
{
    static const struct {
        const char *key;
        struct chart chart;
        bool is_of_each_head;
    } CHARTS[] = {
        {"loss", {"Training loss", "step", "mean loss", false}, false},
        {"examples_per_s", {"Throughput", "step", "examples a second", false}, false},
        {"dev_auc", {"AUC on the dev set", "step", "AUC", false}, true},
        {"dev_rmse", {"RMSE on the dev set", "step", "RMSE", false}, true},
        {"dev_recall", {"Recall on the dev set", "step", "recall", false}, true},
        {"dev_logloss", {"Log loss on the dev set", "step", "log loss", false}, false},
        {"roc",
         {"ROC of the final model", "false positive rate", "true positive rate", true},
         true},
        {"calibration",
         {"Calibration of the final model", "predicted click rate", "observed click rate", true},
         true},
        {"errors",
         {"Errors of the final model", "absolute error", "share of examples within it", false},
         true},
        {"recall",
         {"Recall of the final model", "items retrieved from a batch", "recall", false},
         true},
    };
    fputs("<div class=\"charts\">\n", page);
    for (size_t c = 0; c < COUNT_OF(CHARTS); c++) {
        if (leaves_to_heads && CHARTS[c].is_of_each_head) {
            continue;
        }
        json_t *lines = json_array();
        for (size_t r = 0; r < MIN(report->run_count, CHARTED_RUNS_MAX); r++) {
            json_t *line =
                json_object_get(part_of(&report->runs[r], "curves", head), CHARTS[c].key);
            json_array_append(lines, line ? line : json_null());
        }
        html_chart(page, CHARTS[c].chart, lines);
        json_decref(lines);
    }
    fputs("</div>\n", page);
}

/* An object with a key for each head of a model file; NULL for a built-in model, or if nothing was
 * evaluated. */
static json_t *find_heads(const struct report *report)
{
    json_t *heads = NULL;
    for (size_t r = 0; !heads && r < report->run_count; r++) {
        heads = json_object_get(part_of(&report->runs[r], "test", NULL), "heads");
        heads = heads ? heads : json_object_get(part_of(&report->runs[r], "dev", NULL), "heads");
    }
    return heads;
}

/* If not, as where one model is built in, the runs can only be compared in the main charts. */
static bool all_have_head(const struct report *report, const char *head)
{
    bool have = head != NULL;
    for (size_t r = 0; have && r < report->run_count; r++) {
        have = !report->runs[r].figures || part_of(&report->runs[r], "curves", head);
    }
    return have;
}

static void write_figures(FILE *page, const struct report *report)
{
    json_t *heads = find_heads(report);
    const json_t *first = report->runs[0].figures;
    write_results(page, report, NULL);
    if (report->run_count > CHARTED_RUNS_MAX) {
        fprintf(page, "<p>The charts show the first %d runs.</p>\n", CHARTED_RUNS_MAX);
    }
    write_charts(page, report, NULL,
                 all_have_head(report, json_object_iter_key(json_object_iter(heads))));
    findings_write_effects(page, report);
    findings_write_difference(page, first);
    bool is_by_head =
        json_object_size(json_object_get(json_object_get(first, "test"), "heads")) > 1;
    if (!is_by_head) {
        findings_write_segments(page, first, NULL);
        findings_write_importance(page, first, NULL);
    }
    for (void *at = json_object_iter(heads); at; at = json_object_iter_next(heads, at)) {
        const char *head = json_object_iter_key(at);
        fputs("<h2>Head ", page);
        html_text(page, head);
        fputs("</h2>\n", page);
        write_results(page, report, head);
        write_charts(page, report, head, false);
        if (is_by_head) {
            findings_write_segments(page, first, head);
            findings_write_importance(page, first, head);
        }
    }
}

static void write_options(FILE *page, const struct options *options, bool given)
{
    fputs("<table class=\"options\">\n", page);
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        struct value_text scratch;
        const char *text = options_text(options, option, &scratch);
        if (!option->flag_only && *text && options_given(options, option->name) == given) {
            fprintf(page, "<tr><td>--%s</td><td>", option->name);
            html_text(page, text);
            fputs("</td></tr>\n", page);
        }
    }
    fputs("</table>\n", page);
}

static void write_page(FILE *page, const struct report *report)
{
    fputs(HEAD, page);
    for (int heading = 0; heading < 2; heading++) {
        fprintf(page, heading ? "<h1>%s: " : "<title>%s: ", report->command);
        html_text(page, report->of_saved_models ? report->runs[0].name
                                                : report->options->job.cluster.job_name);
        fputs(heading ? "</h1>\n" : "</title></head><body>\n", page);
    }
    if (report->verdict) {
        fputs("<p>", page);
        html_text(page, report->verdict);
        fputs("</p>\n", page);
    }
    write_figures(page, report);
    fputs("<h2>Options</h2>\n", page);
    write_options(page, report->options, true);
    if (!report->of_saved_models) {
        fputs("<details><summary>Left at their defaults</summary>\n", page);
        write_options(page, report->options, false);
        fputs("</details>", page);
    }
    fputs("</body></html>\n", page);
}

bool report_write(const struct report *report, const struct deadline *deadline, struct error *error)
{
    char *text = NULL;
    size_t length = 0;
    FILE *page = open_memstream(&text, &length);
    if (page) {
        write_page(page, report);
    }
    bool ok = page && fclose(page) == 0
                  ? output_replace(report->options->job.reporting.report,
                                   (struct span){text, length}, deadline, error)
                  : FAIL(error, STATUS_FAILED, "out of memory");
    free(text);
    return ok;
}
