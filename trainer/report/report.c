#include "trainer/report/report.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/json.h"
#include "common/base/output_file.h"
#include "common/options/value.h"
#include "trainer/report/html.h"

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
    "</style>\n";

static const struct figure {
    const char *heading;
    const char *set; /* NULL for a figure of the whole job */
    const char *key;
    int decimals;
} FIGURES[] = {
    {"examples", NULL, "examples", 0},
    {"steps", NULL, "steps", 0},
    {"embeddings", NULL, "rows", 0},
    {"examples/s", NULL, "examples_per_s", 0},
    {"median staleness", NULL, "gradient_staleness_median", 0},
    {"most staleness", NULL, "gradient_staleness_max", 0},
    {"dev AUC", "dev", "auc", 4},
    {"dev log loss", "dev", "logloss", 4},
    {"dev group AUC", "dev", "group_auc", 4},
    {"test AUC", "test", "auc", 4},
    {"test log loss", "test", "logloss", 4},
    {"test group AUC", "test", "group_auc", 4},
    {"test accuracy", "test", "accuracy", 4},
    {"test calibration", "test", "calibration", 3},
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

static void write_results(FILE *page, const struct report *report, const char *head)
{
    const struct figure *figures = head ? HEAD_FIGURES : FIGURES;
    size_t count = head ? COUNT_OF(HEAD_FIGURES) : COUNT_OF(FIGURES);
    bool shown[COUNT_OF(FIGURES) + COUNT_OF(HEAD_FIGURES)] = {false};
    fputs("<section><table><tr><th>run</th>", page);
    for (size_t f = 0; f < count; f++) {
        for (size_t r = 0; r < report->run_count; r++) {
            shown[f] |= !isnan(figure_of(&report->runs[r], &figures[f], head));
        }
        if (shown[f]) {
            fprintf(page, "<th>%s</th>", figures[f].heading);
        }
    }
    for (size_t r = 0; r < report->run_count; r++) {
        fputs("</tr>\n<tr><td>", page);
        html_swatch(page, r);
        html_text(page, report->runs[r].name);
        fputs(report->runs[r].figures ? "</td>" : " (failed)</td>", page);
        for (size_t f = 0; f < count; f++) {
            double value = figure_of(&report->runs[r], &figures[f], head);
            if (shown[f]) {
                fprintf(page, isnan(value) ? "<td></td>" : "<td>%.*f</td>", figures[f].decimals,
                        value);
            }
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
    };
    fputs("<div class=\"charts\">\n", page);
    for (size_t c = 0; c < COUNT_OF(CHARTS); c++) {
        if (leaves_to_heads && CHARTS[c].is_of_each_head) {
            continue;
        }
        json_t *lines = json_array();
        for (size_t r = 0; r < report->run_count; r++) {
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

static void write_figures(FILE *page, const struct report *report)
{
    json_t *heads = find_heads(report);
    write_results(page, report, NULL);
    write_charts(page, report, NULL, heads != NULL);
    for (void *at = json_object_iter(heads); at; at = json_object_iter_next(heads, at)) {
        const char *head = json_object_iter_key(at);
        fputs("<h2>Head ", page);
        html_text(page, head);
        fputs("</h2>\n", page);
        write_results(page, report, head);
        write_charts(page, report, head, false);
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
        html_text(page, report->options->job.cluster.job_name);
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
    fputs("<details><summary>Left at their defaults</summary>\n", page);
    write_options(page, report->options, false);
    fputs("</details></body></html>\n", page);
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
