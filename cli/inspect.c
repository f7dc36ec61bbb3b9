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

enum {
    VALUES_MAX = 1 << 25 /* that are kept, to count the distinct ones */
};

struct column_counts {
    uint64_t present; /* examples */
    uint64_t last_example;
    struct keys values;
};

struct inspection {
    struct feature_schema features;
    struct column_counts *columns;
    uint32_t *column_of_slot;
    struct example example;
    struct dialect dialect; /* a shallow copy */
    uint64_t values;
    uint64_t examples;
    uint64_t clicks;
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

static bool count_line(void *context, struct span line, struct record record, struct error *error)
{
    const struct dialect *dialect = record.dialect;
    struct inspection *inspection = context;
    const struct feature_schema *features = &inspection->features;
    struct example *example = &inspection->example;
    inspection->dialect = *dialect;
    if (!format_read_example(line, dialect, example, error)) {
        if (inspection->bad_lines++ == 0) {
            error_prefix(error, "line %" PRIu64, record.line);
            inspection->first_fault = *error;
        }
        return error->status == STATUS_INVALID;
    }
    inspection->examples++;
    inspection->clicks += example->label > 0;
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
            double number = example->numbers.items[column->raw + j];
            uint64_t bits;
            memcpy(&bits, &number, sizeof bits);
            TRY(isnan(number) || count_value(inspection, i, bits, error));
        }
    }
    return true;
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

static void print_columns(struct inspection *inspection)
{
    const struct feature_schema *features = &inspection->features;
    printf("\n%-24s %-24s %8s %9s\n", "column", "role", "missing", "distinct");
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column column = features->columns.items[i];
        struct column_counts *counts = &inspection->columns[i];
        text_make_printable(column.name);
        if (column.role != ROLE_CATEGORY && column.role != ROLE_NUMBER) {
            printf("%-24s %s\n", column.name, column_describe(&column).text);
            continue;
        }
        printf("%-24s %-24s %7.1f%% %9zu%s\n", column.name, column_describe(&column).text,
               100 * (1 - (double)counts->present / (double)MAX(inspection->examples, 1)),
               count_distinct(&counts->values), inspection->values > VALUES_MAX ? "+" : "");
    }
}

static void print_report(struct inspection *inspection, bool labelled, uint64_t most)
{
    const struct dialect *dialect = &inspection->dialect;
    printf("format: %s\n", inspection->features.format->name);
    if (dialect->punctuation.separator) {
        printf("separator: %s\n", dialect->punctuation.separator == '\t'
                                      ? "tab"
                                      : (char[]){dialect->punctuation.separator, '\0'});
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
    if (labelled && inspection->examples > 0) {
        printf("click rate: %.2f%%\n",
               100 * (double)inspection->clicks / (double)inspection->examples);
    } else {
        puts("click rate: unknown, with no label (see --label)");
    }
    if (inspection->bad_lines > 0) {
        text_make_printable(inspection->first_fault.message);
        printf("bad lines: %" PRIu64 "; the first: %s\n", inspection->bad_lines,
               inspection->first_fault.message);
    }
    print_columns(inspection);
}

static bool count_files(struct inspection *inspection, struct scanner like, size_t first,
                        uint64_t most, struct error *error)
{
    const struct feature_schema *features = &inspection->features;
    inspection->columns = allocate(features->columns.count, sizeof *inspection->columns, error);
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

static bool inspect(struct inspection *inspection, const struct job *job,
                    const struct data_files *files, struct error *error)
{
    if (files->paths.count == 0) {
        return FAIL(error, STATUS_INVALID, "name a file to inspect");
    }
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&job->cluster)};
    struct feature_schema *features = &inspection->features;
    size_t file = 0;
    TRY(infer_schema(features, &job->columns, files, FOR_PREDICTION, &deadline, &file, error));
    if (file == files->paths.count) {
        return FAIL(error, STATUS_INVALID, "there are no examples to inspect");
    }
    /* A file has no labels if its lines can be read only without them. */
    struct scanner like = {files, features, &deadline, FOR_TRAINING, .tolerant = true};
    bool labelled =
        !features->format->names_label || feature_schema_find_role(features, ROLE_LABEL);
    if (labelled && features->format == &FORMAT_CRITEO && files->sizes.items[file] > 0) {
        labelled = false;
        scanner_visit_file(like, file, 100, note_reading, &labelled, error);
    }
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
    for (size_t i = 0; inspection.columns && i < inspection.features.columns.count; i++) {
        free(inspection.columns[i].values.items);
    }
    free(inspection.columns);
    free(inspection.column_of_slot);
    example_close(&inspection.example);
    feature_schema_close(&inspection.features);
    files_close(&files);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_INSPECT = {"sounder",
                                        "Usage: sounder inspect FILE... [OPTION]...\n"
                                        "Shows how the data will be read: its format, its columns "
                                        "and their roles, and its click rate.\n",
                                        .run = run};
