/* Each check gathers the columns that it suspects, and gives one warning that names the option. */
#include "common/data/features/data_checks.h"

#include <math.h>

#include "common/base/log.h"
#include "common/base/sort.h"
#include "common/data/features/input_checks.h"
#include "common/data/features/label_checks.h"
#include "common/data/formats/list_cell.h"
#include "common/data/formats/list_literal.h"

enum {
    CHECKED_CELLS = 100000,
    CHECKED_EXAMPLES_MIN = 200,
    FRACTIONS_MIN = 5, /* distinct values */
    COUNTS_MIN = 30,
    COUNT_MEDIAN_MAX = 1000,
    ROW_IDS_MIN = 100,
    LISTS_MIN = 10,
};

/* Of one column's cells that are not missing. */
struct sample {
    size_t cells;
    struct doubles numbers; /* of its values, until one is not a number */
    bool has_words;
    struct doubles hashes; /* of single categories */
    bool holds_own_name;
    size_t literals; /* cells that are written as lists */
    size_t split;    /* cells with several items */
    size_t items;
    size_t weighted_items;
};

struct data_checks {
    struct sample *samples; /* by column */
    struct example example;
    size_t examples;
    bool has_header;
};

static bool sample_number(struct sample *sample, struct cell cell, struct error *error)
{
    double number;
    cell.decimal = cell.kind == CELL_TEXT && cell_decimal_mark(cell.text) == ',' ? ',' : '.';
    sample->has_words = sample->has_words || !cell_to_number(cell, &number, error);
    return sample->has_words || isnan(number) || ARRAY_PUSH(&sample->numbers, number, error);
}

static bool sample_list(struct sample *sample, struct cell cell,
                        const struct feature_schema *features, struct cells *items,
                        struct error *error)
{
    if (!cell_split_ids(cell, features->multi_separator, true, items, error)) {
        return true;
    }
    sample->literals += cell.kind != CELL_TEXT || cell.text.bytes[0] == '[';
    sample->split += items->count > 1;
    sample->items += items->count;
    for (size_t i = 0; i < items->count; i++) {
        struct cell item = items->items[i];
        float weight;
        sample->weighted_items +=
            cell_take_weight(&item, &weight, error) && weight != floorf(weight);
        TRY(item.kind != CELL_REAL || sample_number(sample, item, error));
    }
    return true;
}

static bool sample_category(struct sample *sample, struct cell cell, struct cells *items,
                            struct error *error)
{
    bool is_literal = false;
    if (cell.kind == CELL_TEXT && list_literal_split(cell, "", items, &is_literal, error)) {
        sample->literals += is_literal;
        sample->split += is_literal && items->count > 1;
    }
    double hash = (double)(hash_bytes(cell.text.bytes, cell.text.length, 0) >> 11);
    TRY(ARRAY_PUSH(&sample->hashes, hash, error));
    return sample_number(sample, cell, error);
}

/* A bad line is for training to report. */
static bool sample_line(void *context, struct span line, struct record record, struct error *error)
{
    const struct feature_schema *features = record.dialect->features;
    struct data_checks *checks = context;
    if (!format_note_cells(line, record.dialect, &checks->example, error)) {
        return true;
    }
    checks->examples++;
    checks->has_header = record.dialect->has_header;
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        struct sample *sample = &checks->samples[i];
        struct cell cell = example_latest_cell(&checks->example, i)->cell;
        struct cells *items = &checks->example.items;
        sample->holds_own_name |= span_is(cell.text, column->name);
        if (column->role != ROLE_CATEGORY || (cell.kind != CELL_LIST && cell_is_missing(cell))) {
            continue;
        }
        sample->cells++;
        TRY(column->multi ? sample_list(sample, cell, features, items, error)
                          : sample_category(sample, cell, items, error));
    }
    return true;
}

struct spread {
    size_t distinct;
    size_t fractions;
    size_t followers; /* 1 more than another */
};

static struct spread spread_of(const struct doubles *sorted)
{
    const double *numbers = sorted->items;
    struct spread spread = {0};
    for (size_t i = 0; i < sorted->count; i++) {
        if (i == 0 || numbers[i] != numbers[i - 1]) {
            spread.distinct++;
            spread.fractions += numbers[i] != floor(numbers[i]);
            spread.followers += i > 0 && numbers[i] == numbers[i - 1] + 1;
        }
    }
    return spread;
}

enum suspicion {
    SUSPECT_NUMBER,
    SUSPECT_ROW_ID,
    SUSPECT_LIST,
    SUSPECT_SEPARATOR,
    SUSPECT_WEIGHTS,
    SUSPECT_NOTHING,
};

static enum suspicion suspect_list(const struct sample *sample)
{
    if (2 * sample->weighted_items > sample->items) {
        return SUSPECT_WEIGHTS;
    }
    return sample->cells >= LISTS_MIN && sample->split == 0 && sample->literals == 0
               ? SUSPECT_SEPARATOR
               : SUSPECT_NOTHING;
}

static enum suspicion suspect(const struct column *column, struct sample *sample, size_t examples)
{
    sample->numbers.count = sample->has_words ? 0 : sample->numbers.count;
    sort_doubles(sample->numbers.items, sample->numbers.count);
    sort_doubles(sample->hashes.items, sample->hashes.count);
    struct spread numbers = spread_of(&sample->numbers);
    if (numbers.fractions >= FRACTIONS_MIN && !column->is_declared) {
        return SUSPECT_NUMBER;
    }
    if (column->multi) {
        return suspect_list(sample);
    }
    if (column->is_declared) {
        return SUSPECT_NOTHING;
    }
    if (sample->split > 0 && sample->literals == sample->cells) {
        return SUSPECT_LIST;
    }
    if (examples >= ROW_IDS_MIN && spread_of(&sample->hashes).distinct == examples) {
        return SUSPECT_ROW_ID;
    }
    /* Counts and ages are small, and mostly come in runs. */
    return numbers.distinct >= COUNTS_MIN && 3 * numbers.followers >= 2 * numbers.distinct &&
                   sample->numbers.items[sample->numbers.count / 2] <= COUNT_MEDIAN_MAX
               ? SUSPECT_NUMBER
               : SUSPECT_NOTHING;
}

static void warn(enum suspicion suspicion, const char *names, const struct feature_schema *features,
                 size_t examples)
{
    switch (suspicion) {
    case SUSPECT_NUMBER:
        log_warning("these columns look continuous (if they hold ids, say so with --categorical), "
                    "but are read as categories without --dense: %s",
                    names);
        break;
    case SUSPECT_ROW_ID:
        log_warning("these columns differ in each of the first %zu examples, as a row's id does; "
                    "leave them out with --ignore, or keep them with --categorical: %s",
                    examples, names);
        break;
    case SUSPECT_LIST:
        log_warning("these columns hold lists in brackets, but each list is read as one category "
                    "without --multi or --dense: %s",
                    names);
        break;
    case SUSPECT_SEPARATOR:
        log_warning("in the first %zu examples, no cell of these --multi columns holds the "
                    "separator \"%s\": %s",
                    examples,
                    strlen(features->multi_separator) > 1
                        ? features->multi_separator
                        : separator_escape(features->multi_separator).text,
                    names);
        break;
    default:
        log_warning("the items of these --multi columns look like ID:WEIGHT, but each is read as "
                    "one id; a model file's list with `weighted: true` reads the weights: %s",
                    names);
    }
}

static void warn_of_columns(const struct data_checks *checks, const struct feature_schema *features)
{
    char names[SUSPECT_NOTHING + 1][ERROR_MESSAGE_BYTES / 2] = {""};
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        char *list = names[suspect(column, &checks->samples[i], checks->examples)];
        text_append(list, sizeof names[0], "%s%s", *list ? "," : "", column->name);
    }
    for (int suspicion = 0; suspicion < SUSPECT_NOTHING; suspicion++) {
        if (*names[suspicion]) {
            warn((enum suspicion)suspicion, names[suspicion], features, checks->examples);
        }
    }
}

/* Names that are numbers, or values of their own columns. But pandas numbers unnamed columns. */
static bool header_is_example(const struct data_checks *checks,
                              const struct feature_schema *features)
{
    size_t values = 0;
    size_t recurring = 0;
    size_t ordinals = 0;
    for (size_t i = 0; i < features->columns.count; i++) {
        double number;
        bool is_number = span_to_double(span_of(features->columns.items[i].name), &number);
        ordinals += is_number && (number == (double)i || number == (double)i + 1);
        values += is_number || checks->samples[i].holds_own_name;
        recurring += checks->samples[i].holds_own_name;
    }
    return checks->has_header && recurring > 0 && 2 * values > features->columns.count &&
           ordinals < features->columns.count;
}

static bool check_table(struct scanner like, size_t file, struct span head, struct error *error)
{
    const struct feature_schema *features = like.features;
    struct data_checks checks = {
        .samples = allocate(features->columns.count, sizeof(struct sample), error)};
    TRY(checks.samples);
    size_t examples = MAX(CHECKED_CELLS / features->columns.count, CHECKED_EXAMPLES_MIN);
    bool ok = scanner_visit_head(like, file, head, examples, sample_line, &checks, error);
    if (ok && header_is_example(&checks, features)) {
        log_warning("%s seems to have no header, but its first line is taken for one; name the "
                    "columns with --columns",
                    files_display_name(like.files->paths.items[file]));
    }
    if (ok) {
        warn_of_columns(&checks, features);
    }
    for (size_t i = 0; i < features->columns.count; i++) {
        free(checks.samples[i].numbers.items);
        free(checks.samples[i].hashes.items);
    }
    free(checks.samples);
    example_close(&checks.example);
    return ok;
}

bool data_checks_warn(struct scanner like, size_t file, struct span head, struct error *error)
{
    TRY(label_checks_warn_of_totals(like, file, head, error));
    if (feature_schema_has_inputs(like.features)) {
        return input_checks_warn(like, file, head, error);
    }
    TRY(!like.features->format->is_table || check_table(like, file, head, error));
    return label_checks_warn(like, file, head, error);
}
