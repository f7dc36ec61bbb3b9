/* sounder predict */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/kept_columns.h"
#include "cli/saved_client.h"
#include "cli/scored_input.h"
#include "common/base/log.h"
#include "common/model/backend/device.h"
#include "trainer/eval/scoring.h"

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
    TRY(scored_input_take_options(&saved->features, job, error));
    TRY(kept_columns_choose(&saved->features, "--keep", job->tool.keep, input, &deadline, error));
    TRY(scored_input_open_bad_lines(&bad_lines, job, input, &deadline, error));
    TRY(simd_select(job->training.cpu_level, error));
    TRY(device_select((enum device)job->training.device, job->cluster.trainer_id, error));

    struct scoring scoring = {&saved->model,
                              &printer->outputs,
                              input,
                              FOR_PREDICTION,
                              &bad_lines,
                              .take = print_outputs,
                              .context = printer,
                              .threads = scored_input_threads(options)};
    struct saved_client client;
    bool ok = saved_client_open(&client, saved, error) &&
              unknown_ids_init(&printer->unknown, &saved->model,
                               weights_known_keys(&client.weights), error);
    printer->unknown.stops_at_known = true;
    ok = ok && score_files(&scoring, &client.client, &deadline, error);
    saved_client_close(&client);
    TRY(ok);
    scored_input_warn(&printer->unknown);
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
