/* A column is judged on a uniform sample of the examples, by its values and the label, and never
 * by its name. But every cell of --train and --dev is checked for words, since one word in a
 * numeric column would end the job.
 *
 * Whole numbers may be quantities or ids. The label tells them apart: it changes gradually with a
 * quantity, and jumps from one id to the next. That is a nested analysis of variance, of values
 * within ranges of neighbouring values. */
#include "cli/auto_columns.h"

#include <math.h>

#include "common/base/random.h"
#include "common/base/watch.h"
#include "common/data/features/inference.h"

enum {
    SAMPLED_CELLS = 3000000,
    SAMPLED_EXAMPLES_MIN = 2000,
    FRACTIONS_MIN = 5, /* distinct values */
    QUANTITY_VALUES_MIN = 30,
    COUNT_MEDIAN_MAX = 1000,
    ROW_IDS_MIN = 100,
    RANGES = 10,
    /* However common a value is, it weighs as at most so many examples when ranges are compared.
     * Otherwise one common id would pass for a trend. */
    VALUE_WEIGHT_MAX = 10,
};

static const double TREND_F_MIN = 3.1; /* chance exceeds each about once in 1,000 */
static const double JUMPS_Z_MIN = 3.1;
static const double SKEWNESS_MAX = 2;

struct sampled_cell {
    double number; /* NaN for a word */
    uint64_t hash;
    float label;
    uint32_t draw; /* its example's */
};

struct column_sample {
    const struct column *column;
    bool has_words;
    struct ARRAY_OF(struct sampled_cell) cells; /* but for the missing ones, in the files' order */
};

/* The sample is the examples whose draw is at most `draw_max`, which halves whenever it is full. */
struct sampling {
    struct ARRAY_OF(struct column_sample) columns;
    size_t wordless; /* columns */
    struct indexes draws;
    size_t capacity;
    uint32_t draw_max;
    uint64_t examples;
    uint64_t bytes;
    bool only_checks;
    struct example example;
};

static void thin_sample(struct sampling *sampling)
{
    sampling->draw_max /= 2;
    size_t kept = 0;
    for (size_t i = 0; i < sampling->draws.count; i++) {
        sampling->draws.items[kept] = sampling->draws.items[i];
        kept += sampling->draws.items[i] <= sampling->draw_max;
    }
    sampling->draws.count = kept;
    for (size_t c = 0; c < sampling->columns.count; c++) {
        struct column_sample *sample = &sampling->columns.items[c];
        kept = 0;
        for (size_t i = 0; i < sample->cells.count; i++) {
            sample->cells.items[kept] = sample->cells.items[i];
            kept += sample->cells.items[i].draw <= sampling->draw_max;
        }
        sample->cells.count = kept;
    }
}

/* NaN for a word, or for digits that are too many to be anything but an id. */
static double read_number(struct cell cell)
{
    if (!cell.decimal) {
        cell.decimal = cell.kind == CELL_TEXT && cell_decimal_mark(cell.text) == ',' ? ',' : '.';
    }
    double number;
    struct error unused;
    bool is_number = cell.kind != CELL_LIST && cell_to_number(cell, &number, &unused);
    return is_number && (fabs(number) < 0x1p53 || cell.kind == CELL_REAL) ? number : NAN;
}

/* A bad line is for training to report. */
static bool take_line(void *context, struct span line, struct record record, struct error *error)
{
    struct sampling *sampling = context;
    struct example *example = &sampling->example;
    const struct dialect *dialect = record.dialect;
    uint32_t draw = (uint32_t)random_at(0, sampling->examples);
    sampling->examples += !sampling->only_checks;
    sampling->bytes += line.length;
    bool samples = !sampling->only_checks && sampling->columns.count > 0 &&
                   draw <= sampling->draw_max && format_read_example(line, dialect, example, error);
    float label = example->label;
    if ((!samples && sampling->wordless == 0) ||
        !format_note_cells(line, dialect, example, error)) {
        return true;
    }
    for (size_t c = 0; c < sampling->columns.count; c++) {
        struct column_sample *sample = &sampling->columns.items[c];
        size_t position = (size_t)(sample->column - dialect->features->columns.items);
        struct cell cell = example_latest_cell(example, position)->cell;
        if (cell.kind != CELL_LIST && cell_is_missing(cell)) {
            continue;
        }
        double number = sample->has_words ? NAN : read_number(cell);
        sampling->wordless -= isnan(number) && !sample->has_words;
        sample->has_words = isnan(number);
        if (samples) {
            uint64_t hash = hash_bytes(cell.text.bytes, cell.text.length, 0);
            TRY(ARRAY_PUSH(&sample->cells, ((struct sampled_cell){number, hash, label, draw}),
                           error));
        }
    }
    TRY(!samples || ARRAY_PUSH(&sampling->draws, draw, error));
    if (sampling->draws.count > sampling->capacity) {
        thin_sample(sampling);
    }
    return true;
}

static bool read_files(struct sampling *sampling, const struct data_files *files,
                       struct scanner like, struct error *error)
{
    like.files = files;
    for (size_t file = 0; file < files->paths.count; file++) {
        TRY(scanner_visit_file(like, file, UINT64_MAX, take_line, sampling, error));
    }
    return true;
}

/* ---- What a column's sample shows ---- */

static int compare_hashes(const void *a, const void *b)
{
    uint64_t left = ((const struct sampled_cell *)a)->hash;
    uint64_t right = ((const struct sampled_cell *)b)->hash;
    return (left > right) - (left < right);
}

static int compare_numbers(const void *a, const void *b)
{
    double left = ((const struct sampled_cell *)a)->number;
    double right = ((const struct sampled_cell *)b)->number;
    return (left > right) - (left < right);
}

struct evidence {
    size_t distinct;
    size_t fractions; /* among those */
    size_t followers; /* likewise, 1 more than another */
    bool is_ordered;  /* in the files, as a counter or a clock is */
    bool has_trend;   /* the label differs among ranges of values */
    bool has_jumps;   /* and among the values of one range */
    bool is_skewed;
};

/* Weighted sums of some values' mean labels. */
struct moments {
    double weight;
    double sum;
    double squares;
};

static void moments_add(struct moments *moments, double weight, double value)
{
    moments->weight += weight;
    moments->sum += weight * value;
    moments->squares += weight * value * value;
}

/* The sum of squares about the mean. */
static double moments_scatter(const struct moments *moments)
{
    return moments->weight > 0 ? moments->squares - moments->sum * moments->sum / moments->weight
                               : 0;
}

/* The cells are sorted by number. */
static void analyse_labels(const struct column_sample *sample, struct evidence *evidence)
{
    const struct sampled_cell *cells = sample->cells.items;
    struct moments all = {0};
    struct moments ranges[RANGES] = {{0}};
    double neighbour_gaps = 0; /* squared, and in units of the labels' variance if ids are alike */
    struct moments labels = {0};
    struct moments previous = {0};
    for (size_t i = 0, rank = 0; i < sample->cells.count; rank++) {
        struct moments value = {0};
        for (double number = cells[i].number; i < sample->cells.count && cells[i].number == number;
             i++) {
            moments_add(&value, 1, cells[i].label);
            moments_add(&labels, 1, cells[i].label);
        }
        double mean = value.sum / value.weight;
        double weight = 1 / (1 / value.weight + 1.0 / VALUE_WEIGHT_MAX);
        moments_add(&all, weight, mean);
        moments_add(&ranges[rank * RANGES / evidence->distinct], weight, mean);
        if (rank > 0) {
            double gap = mean - previous.sum / previous.weight;
            neighbour_gaps += gap * gap / (1 / value.weight + 1 / previous.weight);
        }
        previous = value;
    }
    double within = 0;
    for (size_t r = 0; r < RANGES; r++) {
        within += moments_scatter(&ranges[r]);
    }
    double between = moments_scatter(&all) - within;
    evidence->has_trend =
        between / (RANGES - 1) > TREND_F_MIN * within / (double)(evidence->distinct - RANGES);
    /* Each gap shares a value with the next, which makes their variance 3 and not 2. */
    double gaps = (double)evidence->distinct - 1;
    double variance = moments_scatter(&labels) / labels.weight;
    evidence->has_jumps = neighbour_gaps > variance * (gaps + JUMPS_Z_MIN * sqrt(3 * gaps));
}

static bool is_skewed(const struct column_sample *sample)
{
    double count = (double)sample->cells.count;
    double mean = 0;
    double squares = 0;
    double cubes = 0;
    for (size_t i = 0; i < sample->cells.count; i++) {
        mean += sample->cells.items[i].number / count;
    }
    for (size_t i = 0; i < sample->cells.count; i++) {
        double gap = sample->cells.items[i].number - mean;
        squares += gap * gap / count;
        cubes += gap * gap * gap / count;
    }
    return fabs(cubes) > SKEWNESS_MAX * pow(squares, 1.5);
}

/* It sorts the cells, of which there is at least one. */
static struct evidence weigh(struct column_sample *sample)
{
    struct sampled_cell *cells = sample->cells.items;
    size_t count = sample->cells.count;
    struct evidence evidence = {.distinct = 1};
    if (sample->has_words) {
        qsort(cells, count, sizeof *cells, compare_hashes);
        for (size_t i = 1; i < count; i++) {
            evidence.distinct += cells[i].hash != cells[i - 1].hash;
        }
        return evidence;
    }
    size_t rises = 0;
    for (size_t i = 1; i < count; i++) {
        rises += cells[i].number > cells[i - 1].number;
    }
    evidence.is_ordered = 10 * MIN(rises, count - rises) < count;
    qsort(cells, count, sizeof *cells, compare_numbers);
    evidence.fractions = cells[0].number != floor(cells[0].number);
    for (size_t i = 1; i < count; i++) {
        if (cells[i].number != cells[i - 1].number) {
            evidence.distinct++;
            evidence.fractions += cells[i].number != floor(cells[i].number);
            evidence.followers += cells[i].number == cells[i - 1].number + 1;
        }
    }
    evidence.is_skewed = is_skewed(sample);
    if (evidence.distinct >= QUANTITY_VALUES_MIN) {
        analyse_labels(sample, &evidence);
    }
    return evidence;
}

/* The list that the column belongs in, or NULL if nothing speaks against a category. */
static struct strings *judge(struct column_findings *findings, const struct sampling *sampling,
                             const struct column_sample *sample, const struct evidence *evidence)
{
    if (evidence->fractions >= FRACTIONS_MIN) {
        return &findings->numbers;
    }
    /* One example in 1,000 may repeat an id. A sample shows fewer of the repeats. */
    double sampled = (double)sampling->draws.count;
    bool is_unique =
        sampled >= ROW_IDS_MIN && sampled - (double)evidence->distinct <=
                                      sampled / 1000 * sampled / (double)sampling->examples;
    bool fills_range = 2 * evidence->followers > evidence->distinct;
    if (is_unique && (!evidence->has_trend || evidence->is_ordered || fills_range)) {
        return &findings->row_ids;
    }
    if (sample->has_words || evidence->distinct < QUANTITY_VALUES_MIN) {
        return NULL;
    }
    if (evidence->has_jumps) {
        return evidence->has_trend ? &findings->doubtful : &findings->ids;
    }
    /* With no sign from the label: counts and ages are small, and mostly come in runs. */
    bool is_count =
        fills_range && sample->cells.items[sample->cells.count / 2].number <= COUNT_MEDIAN_MAX;
    return evidence->has_trend ? &findings->numbers : is_count ? &findings->doubtful : NULL;
}

static bool add_name(struct strings *list, const struct column *column, struct error *error)
{
    return strings_add(list, column->name, strlen(column->name), error);
}

static bool judge_columns(struct column_findings *findings, struct sampling *sampling,
                          struct error *error)
{
    size_t numeric = 0;
    size_t skewed = 0;
    for (size_t c = 0; c < sampling->columns.count; c++) {
        struct column_sample *sample = &sampling->columns.items[c];
        if (sample->cells.count == 0) {
            continue;
        }
        struct evidence evidence = weigh(sample);
        bool is_declared = sample->column->role == ROLE_NUMBER;
        struct strings *list = is_declared ? NULL : judge(findings, sampling, sample, &evidence);
        TRY(!list || add_name(list, sample->column, error));
        if (is_declared || list == &findings->numbers || list == &findings->doubtful) {
            numeric++;
            skewed += evidence.is_skewed;
        }
        watch_note_progress();
    }
    findings->mostly_skewed = 2 * skewed > numeric;
    return true;
}

/* A list in an option cannot hold a name with a comma, and --group-by needs a category. */
static bool list_columns(struct column_findings *findings, struct sampling *sampling,
                         const struct feature_schema *features, const char *group_by,
                         struct error *error)
{
    const struct column *group = group_by ? feature_schema_find(features, span_of(group_by)) : NULL;
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        bool is_number = column->role == ROLE_NUMBER;
        TRY(!is_number || add_name(&findings->declared, column, error));
        findings->has_vectors |= is_number && column->width > 1;
        bool is_open = column->role == ROLE_CATEGORY && !column->is_declared && !column->multi &&
                       column != group && !strchr(column->name, ',');
        if (features->format->is_table && (is_open || (is_number && column->width == 1))) {
            TRY(ARRAY_PUSH(&sampling->columns, (struct column_sample){.column = column}, error));
        }
    }
    sampling->wordless = sampling->columns.count;
    sampling->capacity = MAX(SAMPLED_CELLS / MAX(sampling->columns.count, 1), SAMPLED_EXAMPLES_MIN);
    return true;
}

static bool survey(struct column_findings *findings, struct sampling *sampling, struct setup *setup,
                   bool judges, struct error *error)
{
    const struct job *job = setup->job;
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&job->cluster)};
    struct column_settings settings = job->columns;
    settings.skips_checks = true;
    setup->train.holdout = (struct holdout){0};
    TRY(infer_schema(&setup->features, &settings, &setup->train, FOR_TRAINING, &deadline,
                     &(size_t){0}, error));
    TRY(!judges ||
        list_columns(findings, sampling, &setup->features, job->evaluation.group_by, error));

    struct scanner like = {NULL, &setup->features, &deadline, FOR_TRAINING, .tolerant = true};
    TRY(read_files(sampling, &setup->train, like, error));
    if (sampling->examples == 0) {
        return FAIL(error, STATUS_INVALID, "--train holds no examples");
    }
    findings->examples = sampling->examples;
    const struct feature_schema *features = &setup->features;
    if (features->format->is_table) {
        size_t read = features->columns.count - feature_schema_count_role(features, ROLE_IGNORED);
        findings->bytes_per_column =
            (double)sampling->bytes / (double)MAX(sampling->examples * read, 1);
    }
    if (job->data.dev.count > 0 && sampling->wordless > 0) {
        sampling->only_checks = true;
        like.purpose = FOR_TESTING;
        TRY(read_files(sampling, &setup->dev, like, error));
    }
    return judge_columns(findings, sampling, error);
}

bool column_findings_make(struct column_findings *findings, struct setup *setup, bool judges,
                          struct error *error)
{
    *findings = (struct column_findings){0};
    struct sampling sampling = {.draw_max = UINT32_MAX};
    bool ok = survey(findings, &sampling, setup, judges, error);
    for (size_t c = 0; c < sampling.columns.count; c++) {
        free(sampling.columns.items[c].cells.items);
    }
    free(sampling.columns.items);
    free(sampling.draws.items);
    example_close(&sampling.example);
    return ok;
}

void column_findings_close(struct column_findings *findings)
{
    strings_close(&findings->numbers);
    strings_close(&findings->doubtful);
    strings_close(&findings->ids);
    strings_close(&findings->row_ids);
    strings_close(&findings->declared);
}
