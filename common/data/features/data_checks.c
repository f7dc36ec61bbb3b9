#include "common/data/features/data_checks.h"

#include <math.h>

#include "common/base/log.h"
#include "common/base/sort.h"
#include "common/data/features/input_checks.h"

enum {
    CHECKED_CELLS = 100000,
    FRACTIONS_MIN = 5, /* distinct values */
    COUNTS_MIN = 30,
    COUNT_MEDIAN_MAX = 1000,
};

struct sample {
    struct doubles numbers;
    size_t words; /* cells that are not numbers */
};

struct data_checks {
    struct sample *samples; /* by column */
    struct example example;
    size_t examples;
    size_t clicks;
};

static bool sample_line(void *context, struct span line, struct record record, struct error *error)
{
    const struct dialect *dialect = record.dialect;
    struct data_checks *checks = context;
    if (!format_read_example(line, dialect, &checks->example, error)) {
        return true;
    }
    checks->examples++;
    checks->clicks += checks->example.label > 0;
    size_t cells = dialect->features->format->is_table ? dialect->cells.count : 0;
    struct cell cell;
    for (size_t i = 0; i < cells && cells_next(&line, dialect->punctuation, &cell); i++) {
        const struct column *column = dialect->cells.items[i];
        if (!column || column->role != ROLE_CATEGORY || column->multi ||
            cell_is_missing(cell.text)) {
            continue;
        }
        struct sample *sample = &checks->samples[column - dialect->features->columns.items];
        char decimal = cell_decimal_mark(cell.text) == ',' ? ',' : '.';
        double number;
        if (sample->words > 0 || !cell_to_number(cell.text, decimal, &number, error)) {
            sample->words++;
        } else {
            TRY(ARRAY_PUSH(&sample->numbers, number, error));
        }
    }
    return true;
}

/* Fractions, or small whole numbers that mostly come in runs, as counts and ages do and ids do not.
 */
static bool looks_continuous(struct sample *sample)
{
    double *numbers = sample->numbers.items;
    size_t count = sample->words ? 0 : sample->numbers.count;
    sort_doubles(numbers, count);
    size_t distinct = 0;
    size_t fractions = 0;
    size_t followers = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || numbers[i] != numbers[i - 1]) {
            distinct++;
            fractions += numbers[i] != floor(numbers[i]);
            followers += i > 0 && numbers[i] == numbers[i - 1] + 1;
        }
    }
    return fractions >= FRACTIONS_MIN || (distinct >= COUNTS_MIN && 3 * followers >= 2 * distinct &&
                                          numbers[count / 2] <= COUNT_MEDIAN_MAX);
}

bool data_checks_warn(struct scanner like, size_t file, struct span head, struct error *error)
{
    const struct feature_schema *features = like.features;
    if (feature_schema_has_inputs(features)) {
        return input_checks_warn(like, file, head, error);
    }
    if (!features->format->is_table && !*features->positive) {
        return true;
    }
    struct data_checks checks = {
        .samples = allocate(features->columns.count, sizeof(struct sample), error)};
    TRY(checks.samples);
    size_t examples = MAX(CHECKED_CELLS / features->columns.count, 200);
    bool ok = scanner_visit_head(like, file, head, examples, sample_line, &checks, error);
    char suspects[ERROR_MESSAGE_BYTES / 2] = "";
    for (size_t i = 0; i < features->columns.count; i++) {
        if (looks_continuous(&checks.samples[i])) {
            text_append(suspects, sizeof suspects, "%s%s", *suspects ? "," : "",
                        features->columns.items[i].name);
        }
        free(checks.samples[i].numbers.items);
    }
    if (ok && *suspects) {
        log_warning("these columns look continuous, but are read as categories without --dense: %s",
                    suspects);
    }
    bool lacks_clicks = like.purpose != FOR_PREDICTION && checks.examples > 0 && checks.clicks == 0;
    if (ok && *features->positive && lacks_clicks) {
        log_warning("none of the first %zu labels is --positive %s", checks.examples,
                    features->positive);
    }
    free(checks.samples);
    example_close(&checks.example);
    return ok;
}
