/* An input is suspect if many examples give evidence on it, and none of them is as expected. */
#include "common/data/features/input_checks.h"

#include <math.h>

#include "common/base/log.h"

enum {
    CHECKED_CELLS = 100000,
    CHECKED_EXAMPLES_MIN = 200,
    EVIDENCE_MIN = 50, /* examples */
};

static const double YEAR_1990 = 631152000;
static const double YEAR_2100 = 4102444800;

struct evidence {
    size_t examples;
    size_t expected;
    size_t labels; /* that are not missing */
    size_t clicks;
};

struct input_checks {
    struct evidence *evidence; /* by input */
    struct example example;
};

static void weigh(struct evidence *evidence, const struct example *example,
                  const struct feature_schema *features, size_t i)
{
    const struct input *input = &features->inputs.list.items[i];
    const struct input_binding *binding = &features->layout.bindings[i];
    if (input_is_label(input)) {
        float label = example->labels.items[input->place];
        bool wants_positive = input->type == INPUT_LABEL && *features->label.positive;
        evidence->examples++;
        evidence->labels += input->type == INPUT_LABEL && !isnan(label);
        evidence->clicks += label > 0;
        evidence->expected += wants_positive ? label > 0 : !isnan(label);
    } else if (input->type == INPUT_TIME) {
        double seconds = example->numbers.items[binding->raw];
        evidence->examples += isnan(seconds) ? 0 : 1;
        evidence->expected += seconds >= YEAR_1990 && seconds < YEAR_2100;
    } else if (input_lists_ids(input) && features->format->is_table &&
               *feature_schema_separator(features, input) &&
               example_latest_cell(example, binding->columns[0])->cell.kind == CELL_TEXT) {
        evidence->examples += example->input_ids.items[i].written > 0;
        evidence->expected += example->input_ids.items[i].written > 1;
    } else if (input->type == INPUT_CATEGORY) {
        /* Amounts are often whole, so those say nothing. */
        double number;
        struct cell cell = example_latest_cell(example, binding->columns[0])->cell;
        struct real_text digits;
        bool is_number = cell_make_text(&cell, &digits, &(struct error){0}) &&
                         span_to_double(cell.text, &number);
        evidence->examples += is_number && number != floor(number);
        evidence->expected += !is_number && !cell_is_missing(cell);
    }
}

/* A bad line is for training to report. */
static bool weigh_line(void *context, struct span line, struct record record, struct error *error)
{
    struct input_checks *checks = context;
    const struct feature_schema *features = record.dialect->features;
    if (!format_read_example(line, record.dialect, &checks->example, error)) {
        return true;
    }
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        if (dialect_reads_input(record.dialect, &features->inputs.list.items[i])) {
            weigh(&checks->evidence[i], &checks->example, features, i);
        }
    }
    return true;
}

static void warn(const struct feature_schema *features, const struct input *input, size_t examples)
{
    if (input->type == INPUT_LABEL && *features->label.positive) {
        log_warning("head %s: none of the first %zu labels is --positive %s", input->name, examples,
                    features->label.positive);
    } else if (input_is_label(input)) {
        log_warning("head %s: the first %zu labels are all missing", input->name, examples);
    } else if (input->type == INPUT_TIME) {
        log_warning("feature %s: none of the first %zu times is from 1990 to 2099; a number is "
                    "read as a Unix time, so write a date as in 2026-12-01",
                    input->name, examples);
    } else if (input_lists_ids(input)) {
        log_warning("feature %s: the first %zu lists have one id each; is %s their separator?",
                    input->name, examples,
                    span_quote(span_of(feature_schema_separator(features, input))).text);
    } else {
        log_warning("feature %s holds fractions, but is read as a category; see the types number "
                    "and bucket",
                    input->name);
    }
}

static void warn_of_threshold(const struct label_rule *rule, const struct input *input,
                              struct evidence evidence)
{
    if (rule->has_threshold && evidence.labels >= EVIDENCE_MIN &&
        (evidence.clicks == 0 || evidence.clicks == evidence.labels)) {
        log_warning("head %s: %s of the first %zu labels reach --label-threshold %g", input->name,
                    evidence.clicks ? "all" : "none", evidence.labels, rule->threshold);
    }
}

bool input_checks_warn(struct scanner like, size_t file, struct span head, struct error *error)
{
    const struct inputs *inputs = &like.features->inputs;
    struct input_checks checks = {.evidence =
                                      allocate(inputs->list.count, sizeof(struct evidence), error)};
    TRY(checks.evidence);
    size_t examples = MAX(CHECKED_CELLS / inputs->list.count, CHECKED_EXAMPLES_MIN);
    bool ok = scanner_visit_head(like, file, head, examples, weigh_line, &checks, error);
    for (size_t i = 0; ok && i < inputs->list.count; i++) {
        if (checks.evidence[i].examples >= EVIDENCE_MIN && checks.evidence[i].expected == 0) {
            warn(like.features, &inputs->list.items[i], checks.evidence[i].examples);
        }
        warn_of_threshold(&like.features->label, &inputs->list.items[i], checks.evidence[i]);
    }
    free(checks.evidence);
    example_close(&checks.example);
    return ok;
}
