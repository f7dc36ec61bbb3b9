/* sounder inspect */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/base/sort.h"
#include "common/data/features/feature_schema_json.h"
#include "common/data/features/inference.h"
#include "common/data/formats/scanner.h"
#include "common/model/model.h"

enum {
    VALUES_MAX = 1 << 25 /* that are kept, to count the distinct ones */
};

/* Of a column, or of a model file's input. */
struct column_counts {
    uint64_t present; /* examples */
    double sum;       /* of an input's labels, or of the lengths of its lists */
    double views;     /* that the labels are of */
    uint64_t last_example;
    struct keys values;
};

struct inspection {
    struct feature_schema features;
    size_t column_count;
    struct column_counts *columns;
    uint32_t *column_of_slot;
    struct example example;
    struct dialect dialect; /* a shallow copy */
    uint64_t values;
    uint64_t examples;
    double clicks;
    double views; /* one for each example, or its --trials */
    bool has_several_files;
    uint64_t bad_lines;
    struct error first_fault;
};

static bool count_value(struct inspection *inspection, size_t column, uint64_t value,
                        struct error *error)
{
    struct column_counts *counts = &inspection->columns[column];
    counts->present += counts->last_example != inspection->examples;
    counts->last_example = inspection->examples;
    return ++inspection->values > VALUES_MAX || ARRAY_PUSH(&counts->values, value, error);
}

static bool count_number(struct inspection *inspection, size_t column, double number,
                         struct error *error)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return isnan(number) || count_value(inspection, column, bits, error);
}

static double views_of(const struct inspection *inspection)
{
    return inspection->features.label.counts_clicks ? inspection->example.weight : 1;
}

static bool count_input(struct inspection *inspection, size_t i, struct error *error)
{
    const struct example *example = &inspection->example;
    const struct input *input = &inspection->features.inputs.list.items[i];
    const struct input_binding *binding = &inspection->features.layout.bindings[i];
    if (input_is_label(input)) {
        double label = example->labels.items[input->place];
        double views = isnan(label) ? 0 : input->type == INPUT_LABEL ? views_of(inspection) : 1;
        inspection->columns[i].sum += views > 0 ? label * views : 0;
        inspection->columns[i].views += views;
        return count_number(inspection, i, label, error);
    }
    for (size_t j = 0; j < input_raw_numbers(input) && input->type != INPUT_TIME; j++) {
        TRY(count_number(inspection, i, example->numbers.items[binding->raw + j], error));
    }
    const struct input_ids *ids = &example->input_ids.items[i];
    uint64_t missing_key = category_key(binding->seed, span_of(""));
    inspection->columns[i].sum += ids->written;
    for (size_t k = 0; k < ids->count && input->type != INPUT_BUCKET; k++) {
        uint64_t key = example->features.items[ids->first + k].key;
        TRY(key == missing_key || count_value(inspection, i, key, error));
    }
    return true;
}

static bool count_columns(struct inspection *inspection, struct error *error)
{
    const struct feature_schema *features = &inspection->features;
    const struct example *example = &inspection->example;
    inspection->clicks += example->label * views_of(inspection);
    inspection->views += views_of(inspection);
    for (size_t i = 0; i < example->features.count; i++) {
        struct feature id = example->features.items[i];
        size_t column = inspection->column_of_slot[id.slot];
        if (id.slot != features->other_slot &&
            id.key != features->columns.items[column].missing_key) {
            TRY(count_value(inspection, column, id.key, error));
        }
    }
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        for (size_t j = 0; column->role == ROLE_NUMBER && j < column->width; j++) {
            TRY(count_number(inspection, i, example->numbers.items[column->raw + j], error));
        }
    }
    return true;
}

static void name_line(const struct inspection *inspection, struct record record,
                      struct error *error)
{
    if (inspection->has_several_files || record.dialect->format == &FORMAT_PARQUET) {
        error_prefix(error, "%s", dialect_line_name(record.dialect, record.line).text);
    } else {
        error_prefix(error, "line %" PRIu64, record.line);
    }
}

static bool count_line(void *context, struct span line, struct record record, struct error *error)
{
    const struct dialect *dialect = record.dialect;
    struct inspection *inspection = context;
    const struct feature_schema *features = &inspection->features;
    struct example *example = &inspection->example;
    inspection->dialect = *dialect;
    if (!format_read_example(line, dialect, example, error)) {
        if (inspection->bad_lines++ == 0) {
            name_line(inspection, record, error);
            inspection->first_fault = *error;
        }
        return error->status == STATUS_INVALID;
    }
    inspection->examples++;
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        TRY(count_input(inspection, i, error));
    }
    return feature_schema_has_inputs(features) || count_columns(inspection, error);
}

static size_t count_distinct(struct keys *values)
{
    sort_in_place((int64_t *)values->items, values->count);
    size_t distinct = 0;
    for (size_t i = 0; i < values->count; i++) {
        distinct += i == 0 || values->items[i] != values->items[i - 1];
    }
    return distinct;
}

static void print_counts(const struct inspection *inspection, struct column_counts *counts)
{
    printf(" %7.1f%% %9zu%s",
           100 * (1 - (double)counts->present / (double)MAX(inspection->examples, 1)),
           count_distinct(&counts->values), inspection->values > VALUES_MAX ? "+" : "");
}

static void print_input(const struct inspection *inspection, size_t i)
{
    const struct input *input = &inspection->features.inputs.list.items[i];
    struct column_counts *counts = &inspection->columns[i];
    char columns[CROSSED_COLUMNS_MAX * COLUMN_NAME_BYTES] = "";
    for (size_t c = 0; c < input->columns.count; c++) {
        text_append(columns, sizeof columns, "%s%s", c ? "," : "", input->columns.items[c]);
    }
    char line[2 * sizeof columns];
    text_format(line, sizeof line, "%-20s %-9s %-20s %-20s", input->name,
                INPUT_TYPE_NAMES[input->type], columns, input->table);
    text_make_printable(line);
    fputs(line, stdout);
    if (input->unused) {
        puts("   absent");
        return;
    }
    print_counts(inspection, counts);
    double mean =
        counts->sum / (counts->views > 0 ? counts->views : (double)MAX(counts->present, 1));
    if (counts->present > 0 && input_lists_ids(input)) {
        printf("  mean length %.1f", mean);
    } else if (counts->present > 0 && input->type == INPUT_LABEL) {
        printf("  %.2f%% positive", 100 * mean);
    } else if (counts->present > 0 && input->type == INPUT_TARGET) {
        printf("  mean %.4g", mean);
    }
    putchar('\n');
}

static void print_inputs(const struct inspection *inspection)
{
    const struct feature_schema *features = &inspection->features;
    printf("\n%-20s %-9s %-20s %-20s %8s %9s\n", "feature or head", "type", "column", "table",
           "missing", "distinct");
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        print_input(inspection, i);
    }
    static const enum role LISTED[] = {ROLE_WEIGHT, ROLE_IGNORED};
    for (size_t r = 0; r < COUNT_OF(LISTED); r++) {
        size_t left = feature_schema_count_role(features, LISTED[r]);
        if (left > 0) {
            printf("\n%s: ", ROLE_NAMES[LISTED[r]]);
        }
        for (size_t i = 0; i < features->columns.count; i++) {
            struct column column = features->columns.items[i];
            if (column.role == LISTED[r]) {
                text_make_printable(column.name);
                printf("%s%s", column.name, --left > 0 ? ", " : "\n");
            }
        }
    }
}

static void print_columns(struct inspection *inspection)
{
    const struct feature_schema *features = &inspection->features;
    printf("\n%-24s %-24s %8s %9s\n", "column", "role", "missing", "distinct");
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column column = features->columns.items[i];
        text_make_printable(column.name);
        if (column.role != ROLE_CATEGORY && column.role != ROLE_NUMBER) {
            printf("%-24s %s\n", column.name, column_describe(&column).text);
            continue;
        }
        printf("%-24s %-24s", column.name, column_describe(&column).text);
        print_counts(inspection, &inspection->columns[i]);
        putchar('\n');
    }
}

static void print_click_rate(const struct inspection *inspection, bool labelled)
{
    if (inspection->examples == 0) {
        puts("click rate: unknown, as no example could be read");
    } else if (!labelled) {
        puts("click rate: unknown, with no label (see --label)");
    } else {
        printf("click rate: %.2f%%\n",
               inspection->views > 0 ? 100 * inspection->clicks / inspection->views : 0);
    }
}

static void print_report(struct inspection *inspection, bool labelled, uint64_t most)
{
    const struct dialect *dialect = &inspection->dialect;
    printf("format: %s\n", inspection->features.format->name);
    if (dialect->punctuation.separator) {
        struct separator separator;
        text_format(separator.text, sizeof separator.text, "%c%s", dialect->punctuation.separator,
                    dialect->punctuation.continuation);
        printf("separator: %s\n", separator_escape(separator.text).text);
        printf(dialect->has_header ? "header: line %" PRIu64 "\n" : "header: none\n",
               dialect->header_line);
    }
    if (dialect->punctuation.quoting == QUOTING_BACKSLASH) {
        puts("quoting: backslash");
    }
    if (dialect->decimal) {
        printf("decimal mark: %s\n", dialect->decimal == ',' ? "comma" : "point");
    }
    printf("examples: %" PRIu64 "%s\n", inspection->examples,
           inspection->examples + inspection->bad_lines == most
               ? " (the first lines only; see --examples)"
               : "");
    bool has_inputs = feature_schema_has_inputs(&inspection->features);
    if (!has_inputs) {
        print_click_rate(inspection, labelled);
    }
    if (inspection->bad_lines > 0) {
        text_make_printable(inspection->first_fault.message);
        printf("bad lines: %" PRIu64 "; the first: %s\n", inspection->bad_lines,
               inspection->first_fault.message);
    }
    if (has_inputs) {
        print_inputs(inspection);
    } else {
        print_columns(inspection);
    }
}

static bool count_files(struct inspection *inspection, struct scanner like, size_t first,
                        uint64_t most, struct error *error)
{
    const struct feature_schema *features = &inspection->features;
    inspection->column_count = MAX(features->columns.count, features->inputs.list.count);
    inspection->columns = allocate(inspection->column_count, sizeof *inspection->columns, error);
    inspection->column_of_slot = allocate(features->other_slot + 1, sizeof(uint32_t), error);
    TRY(inspection->columns && inspection->column_of_slot);
    for (uint32_t i = 0; i < features->columns.count; i++) {
        if (column_has_slot(&features->columns.items[i])) {
            inspection->column_of_slot[features->columns.items[i].slot] = i;
        }
    }
    for (size_t file = first; file < like.files->paths.count; file++) {
        uint64_t left = most - inspection->examples - inspection->bad_lines;
        TRY(scanner_visit_file(like, file, left, count_line, inspection, error));
    }
    return true;
}

static bool note_reading(void *context, struct span line, struct record record, struct error *error)
{
    struct example trial = {0};
    *(bool *)context |= format_read_example(line, record.dialect, &trial, error);
    example_close(&trial);
    return true;
}

static bool read_inputs(struct inputs *inputs, const struct job *job, struct error *error)
{
    struct model model;
    bool ok = model_init_from_file(&model, &job->model, &job->optimizer, inputs, error);
    model_close(&model);
    return ok;
}

static bool inspect(struct inspection *inspection, const struct job *job,
                    const struct data_files *files, struct error *error)
{
    if (files->paths.count == 0) {
        return FAIL(error, STATUS_INVALID, "name a file to inspect");
    }
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&job->cluster)};
    struct feature_schema *features = &inspection->features;
    size_t file = 0;
    TRY(!model_is_file(&job->model) || read_inputs(&features->inputs, job, error));
    TRY(infer_schema(features, &job->columns, files, FOR_PREDICTION, &deadline, &file, error));
    if (file == files->paths.count) {
        return FAIL(error, STATUS_INVALID, "there are no examples to inspect");
    }
    /* A file has no labels if its lines can be read only without them. */
    struct scanner like = {files, features, &deadline, FOR_TRAINING, .tolerant = true};
    bool labelled = !features->format->names_label || feature_schema_has_inputs(features) ||
                    feature_schema_find_role(features, ROLE_LABEL);
    if (labelled && features->format == &FORMAT_CRITEO && files->sizes.items[file] > 0) {
        labelled = false;
        scanner_visit_file(like, file, 100, note_reading, &labelled, error);
    }
    inspection->has_several_files = files->paths.count > 1;
    like.purpose = labelled ? FOR_TRAINING : FOR_PREDICTION;
    TRY(count_files(inspection, like, file, job->tool.examples, error));
    print_report(inspection, labelled, job->tool.examples);
    return true;
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct inspection inspection = {0};
    struct data_files files;
    struct error error;
    const struct strings *patterns = job->tool.input.count ? &job->tool.input : &job->data.train;
    bool ok = files_find(&files, patterns, job->data.pipe_command, &error) &&
              inspect(&inspection, job, &files, &error);
    for (size_t i = 0; inspection.columns && i < inspection.column_count; i++) {
        free(inspection.columns[i].values.items);
    }
    free(inspection.columns);
    free(inspection.column_of_slot);
    example_close(&inspection.example);
    feature_schema_close(&inspection.features);
    files_close(&files);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_INSPECT = {
    "sounder",
    "Usage: sounder inspect FILE... [OPTION]...\n"
    "Shows how the data will be read: its format, its columns "
    "and their roles, and its click rate.\nWith --model FILE.yaml it shows what that reads.\n",
    .run = run};
