/* sounder predict */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/kept_columns.h"
#include "cli/saved_client.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/base/thread.h"
#include "common/model/backend/device.h"
#include "trainer/eval/scoring.h"

enum {
    NAMED_COLUMNS_MAX = 8 /* in a warning */
};

struct printer {
    struct outputs outputs;
    size_t cells;      /* in a line */
    struct chars text; /* of a batch */
    struct unknown_ids unknown;
};

/* Returns the line's end, or NULL if a value is not finite. */
static char *put_example(char *end, const struct outputs *outputs, const float *values,
                         size_t examples, size_t example)
{
    for (size_t i = 0; i < outputs->count; i++) {
        const struct output *output = &outputs->items[i];
        size_t width = output->value.width;
        for (size_t j = example * width; j < (example + 1) * width; j++) {
            if (!isfinite(values[j])) {
                return NULL;
            }
            end = text_put_nine_digits(end, output_present(output, values[j]));
            *end++ = '\t';
        }
        values += examples * width;
    }
    return end;
}

static char *put_nans(char *end, size_t cells)
{
    for (size_t i = 0; i < cells; i++) {
        end = stpcpy(end, "nan\t");
    }
    return end;
}

/* Takes one line's cells off *kept, which is empty without --keep. */
static char *put_kept(char *end, struct span *kept)
{
    struct span cells;
    return kept->length > 0 && span_split(kept, '\n', &cells)
               ? mempcpy(end, cells.bytes, cells.length)
               : end;
}

/* A line that was skipped keeps its place, with "nan" in each output. */
static bool print_outputs(void *context, const float *values, const struct batch *batch,
                          struct error *error)
{
    struct printer *printer = context;
    struct chars *text = &printer->text;
    const struct indexes *bad = &batch->bad_places;
    size_t lines = batch->examples + bad->count;
    struct span kept = {batch->kept.items, batch->kept.count};
    unknown_ids_add_batch(&printer->unknown, batch);
    TRY(ARRAY_RESERVE(text, kept.length + (lines * printer->cells + 1) * NINE_DIGITS_BYTES, error));
    char *end = text->items;
    size_t line = 0;
    for (size_t skipped = 0; line < lines; line++) {
        bool is_bad = skipped < bad->count && bad->items[skipped] == line;
        skipped += is_bad;
        char *next = put_kept(end, &kept);
        next = is_bad
                   ? put_nans(next, printer->cells)
                   : put_example(next, &printer->outputs, values, batch->examples, line - skipped);
        if (!next) {
            break;
        }
        end = next;
        end[-1] = '\n';
    }
    size_t length = (size_t)(end - text->items);
    if (fwrite(text->items, 1, length, stdout) < length || fflush(stdout) != 0) {
        return FAIL(error, STATUS_FAILED, "cannot write to standard output");
    }
    return line == lines || FAIL(error, STATUS_INVALID, "a prediction is not finite");
}

/* A key that JSON Lines lack, say, and that training always had. */
static bool is_always_missing(const struct column_ids *column)
{
    return column->values == 0 && column->missing > 0 && !column->knows_missing;
}

/* Lists the columns that `is_odd` picks, and says whether there are any. */
static bool list_columns(const struct unknown_ids *unknown,
                         bool (*is_odd)(const struct column_ids *),
                         char list[ERROR_MESSAGE_BYTES / 2])
{
    size_t count = 0;
    *list = '\0';
    for (size_t i = 0; i < unknown->columns.count; i++) {
        const struct column_ids *column = &unknown->columns.items[i];
        if (is_odd(column) && count++ < NAMED_COLUMNS_MAX) {
            text_append(list, ERROR_MESSAGE_BYTES / 2, "%s%s", *list ? ", " : "", column->name);
        }
    }
    if (count > NAMED_COLUMNS_MAX) {
        text_append(list, ERROR_MESSAGE_BYTES / 2, " and %zu more", count - NAMED_COLUMNS_MAX);
    }
    text_make_printable(list);
    return count > 0;
}

static void warn_of_unknown_ids(const struct unknown_ids *unknown)
{
    char list[ERROR_MESSAGE_BYTES / 2];
    if (list_columns(unknown, column_ids_are_all_unknown, list)) {
        log_warning("every value of %s is unknown to the model; check that the input spells its "
                    "values, and orders its columns, as the training data did",
                    list);
    }
    if (list_columns(unknown, is_always_missing, list)) {
        log_warning("every value of %s is missing, and the model knows no missing value there",
                    list);
    }
}

static bool choose_outputs(struct printer *printer, struct saved_model *saved, const char *list,
                           struct error *error)
{
    struct strings names = {0};
    bool ok =
        strings_split(&names, list ? list : "", error) &&
        outputs_choose(&printer->outputs, &saved->model, &saved->features.inputs, &names, error);
    strings_close(&names);
    for (size_t i = 0; i < printer->outputs.count; i++) {
        printer->cells += printer->outputs.items[i].value.width;
    }
    return ok || FAIL_WITHIN(error, "--outputs");
}

/* A GPU is fed by one thread. */
static size_t scoring_threads(const struct options *options)
{
    if (options->job.training.device != DEVICE_CPU) {
        return 0;
    }
    return options_given(options, "threads") ? options->job.cluster.threads
                                             : MIN(thread_usable_cores(), THREADS_MAX);
}

/* The input may be in a sister format, which names the same columns. A table's is also detected. */
static bool take_reading_options(struct feature_schema *features, const struct job *job,
                                 struct error *error)
{
    const struct format *format =
        job->columns.format ? format_find(job->columns.format) : features->format;
    if (format != features->format && !(format->names_label && features->format->names_label &&
                                        format->is_table == features->format->is_table)) {
        return FAIL(error, STATUS_INVALID, "the model reads the %s format, not %s",
                    features->format->name, job->columns.format);
    }
    features->format = format;
    TRY(!job->columns.missing || feature_schema_take_missing(features, &job->columns, error));
    return feature_schema_take_hints(features, &job->columns, error);
}

static bool open_bad_lines(struct bad_lines *bad_lines, const struct job *job,
                           const struct data_files *input, const struct deadline *deadline,
                           struct error *error)
{
    const char *path = bad_lines->path = job->data.bad_lines_file;
    if (path && (files_include(input, path) || output_is_same(path, job->tool.from))) {
        return FAIL(error, STATUS_INVALID, "--bad-lines-file would overwrite %s, which is read",
                    path);
    }
    TRY(bad_limit_parse(&bad_lines->limit, job->data.max_bad_lines, error));
    return !path || output_replace(path, span_of(""), deadline, error);
}

static bool predict(const struct options *options, struct saved_model *saved,
                    struct data_files *input, struct printer *printer, struct error *error)
{
    const struct job *job = &options->job;
    TRY(saved_model_open(saved, job->tool.from, error));
    TRY(saved_model_check_runnable(saved, error));
    if (job->tool.output) {
        return FAIL(error, STATUS_INVALID,
                    "predict takes no --output: it prints to standard output");
    }
    TRY(choose_outputs(printer, saved, job->tool.outputs, error));
    if (!files_find(input, &job->tool.input, job->data.pipe_command, error)) {
        return FAIL_WITHIN(error, "--input");
    }
    if (input->paths.count == 0) {
        return FAIL(error, STATUS_INVALID, "--input is needed: the examples to score");
    }
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&job->cluster)};
    struct bad_lines bad_lines = {0};
    TRY(take_reading_options(&saved->features, job, error));
    TRY(kept_columns_choose(&saved->features, job->tool.keep, input, &deadline, error));
    TRY(open_bad_lines(&bad_lines, job, input, &deadline, error));
    TRY(simd_select(job->training.cpu_level, error));
    TRY(device_select((enum device)job->training.device, job->cluster.trainer_id, error));

    struct scoring scoring = {&saved->model,
                              &printer->outputs,
                              input,
                              FOR_PREDICTION,
                              &bad_lines,
                              .take = print_outputs,
                              .context = printer,
                              .threads = scoring_threads(options)};
    struct saved_client client;
    bool ok = saved_client_open(&client, saved, error) &&
              unknown_ids_init(&printer->unknown, &saved->model,
                               weights_known_keys(&client.weights), error);
    printer->unknown.stops_at_known = true;
    ok = ok && score_files(&scoring, &client.client, &deadline, error);
    saved_client_close(&client);
    TRY(ok);
    warn_of_unknown_ids(&printer->unknown);
    return bad_limit_check(&bad_lines.limit, bad_lines.count, bad_lines.examples, true, error);
}

static int run(const struct options *options)
{
    struct saved_model saved;
    struct error error;
    struct data_files input = {0};
    struct printer printer = {0};
    bool ok = predict(options, &saved, &input, &printer, &error);
    free(printer.outputs.items);
    free(printer.text.items);
    unknown_ids_close(&printer.unknown);
    files_close(&input);
    saved_model_close(&saved);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_PREDICT = {
    "sounder",
    "Usage: sounder predict --from PATH --input FILE [--keep NAME,...] [--outputs NAME,...]\n"
    "Prints a line for each example, in order: its probability or, with a model file, each head\n"
    "between tabs. PATH is a checkpoint folder or an exported file. The examples need no label.\n"
    "--keep prints those columns of the input first.\n",
    .run = run};
