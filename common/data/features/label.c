#include "common/data/features/label.h"

#include <math.h>

#include "common/base/unicode.h"
#include "common/data/formats/cell.h"

bool label_rule_init(struct label_rule *rule, const struct column_settings *settings,
                     struct error *error)
{
    *rule = (struct label_rule){.has_threshold = settings->label_threshold != NULL,
                                .counts_clicks = settings->trials != NULL};
    if ((settings->positive != NULL) + rule->has_threshold + rule->counts_clicks > 1) {
        return FAIL(error, STATUS_INVALID,
                    "--positive, --label-threshold and --trials each say what a label means; "
                    "choose one");
    }
    if (settings->trials && settings->weight) {
        return FAIL(error, STATUS_INVALID,
                    "an example weighs as much as its --trials, so it cannot have a --weight too");
    }
    if (rule->has_threshold &&
        !(span_to_double(span_trim(span_of(settings->label_threshold)), &rule->threshold) &&
          isfinite(rule->threshold))) {
        return FAIL(error, STATUS_INVALID, "--label-threshold: %s is not a number",
                    span_quote(span_of(settings->label_threshold)).text);
    }
    struct span positive = cell_without_zero_fraction(
        span_trim(span_of(settings->positive ? settings->positive : "")), '.');
    if (!text_normalize(positive, true, rule->positive, sizeof rule->positive)) {
        return FAIL(error, STATUS_INVALID, "--positive is too long, or not UTF-8");
    }
    return true;
}

const char *label_rule_difference(const struct label_rule *a, const struct label_rule *b)
{
    if (strcmp(a->positive, b->positive) != 0) {
        return "--positive";
    }
    if (a->has_threshold != b->has_threshold || a->threshold != b->threshold) {
        return "--label-threshold";
    }
    return a->counts_clicks != b->counts_clicks ? "--trials" : NULL;
}

/* A label may hold a comma itself. */
static bool is_positive(const struct label_rule *rule, struct span text)
{
    char folded[sizeof rule->positive];
    TRY(text_normalize(cell_without_zero_fraction(text, '.'), true, folded, sizeof folded));
    bool is_listed = strcmp(folded, rule->positive) == 0;
    for (struct span rest = span_of(rule->positive), item; span_split(&rest, ',', &item);) {
        is_listed |= *folded && span_is(cell_without_zero_fraction(span_trim(item), '.'), folded);
    }
    return is_listed;
}

static bool read_usual(struct span text, float *label, struct error *error)
{
    static const char *const YES[] = {"true", "t", "yes", NULL};
    static const char *const NO[] = {"false", "f", "no", NULL};
    double number;
    bool is_number = span_to_double(cell_without_zero_fraction(text, '.'), &number);
    bool yes = is_number ? number == 1 : cell_find_word(text, YES) >= 0;
    bool no = is_number ? number == 0 || number == -1 : cell_find_word(text, NO) >= 0;
    *label = yes;
    if (!yes && !no) {
        return FAIL(error, STATUS_INVALID, "%s is not a label (0 or 1, or see %s)",
                    span_quote(text).text,
                    is_number ? "--trials for counts of clicks, and --label-threshold for ratings"
                              : "--positive");
    }
    return true;
}

bool label_read(const struct label_rule *rule, struct cell cell, float *label, struct error *error)
{
    bool is_missing;
    if (rule->has_threshold || rule->counts_clicks) {
        double number;
        TRY(cell_to_number(cell, &number, error));
        *label = rule->counts_clicks ? (float)number : (float)(number >= rule->threshold);
        is_missing = isnan(number);
    } else {
        struct real_text digits;
        TRY(cell_make_text(&cell, &digits, error));
        if (!*rule->positive && cell.text.length > 0) {
            return read_usual(cell.text, label, error);
        }
        *label = (float)(cell.text.length > 0 && is_positive(rule, cell.text));
        is_missing = *label == 0 && cell_is_missing(cell);
    }
    return !is_missing || FAIL(error, STATUS_INVALID, "the label is missing");
}

bool label_settle(const struct label_rule *rule, float *label, float weight, struct error *error)
{
    if (!rule->counts_clicks) {
        return true;
    }
    if (*label < 0 || *label > weight) {
        return FAIL(error, STATUS_INVALID, "there cannot be %g clicks in %g trials", *label,
                    weight);
    }
    *label = weight > 0 ? *label / weight : *label;
    return true;
}
