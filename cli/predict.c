/* sounder predict */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/base/thread.h"
#include "common/checkpoint/restore.h"
#include "common/model/backend/device.h"
#include "common/model/backend/logistic.h"
#include "common/saved/saved_model.h"
#include "serving/mapped_model.h"
#include "trainer/client/local.h"
#include "trainer/eval/scoring.h"

/* A line that was skipped keeps its place, as "nan". `context` is a buffer for the batch's text. */
static bool print_scores(void *context, const float *logits, const struct batch *batch,
                         struct error *error)
{
    struct chars *text = context;
    const struct indexes *bad = &batch->bad_places;
    size_t lines = batch->examples + bad->count;
    TRY(ARRAY_RESERVE(text, (lines + 1) * NINE_DIGITS_BYTES, error));
    char *end = text->items;
    size_t line = 0;
    for (size_t skipped = 0; line < lines; line++) {
        bool is_bad = skipped < bad->count && bad->items[skipped] == line;
        skipped += is_bad;
        if (!is_bad && !isfinite(logits[line - skipped])) {
            break;
        }
        end = is_bad ? stpcpy(end, "nan")
                     : text_put_nine_digits(end, logistic(logits[line - skipped], 0).probability);
        *end++ = '\n';
    }
    size_t length = (size_t)(end - text->items);
    if (fwrite(text->items, 1, length, stdout) < length || fflush(stdout) != 0) {
        return FAIL(error, STATUS_FAILED, "cannot write to standard output");
    }
    return line == lines || FAIL(error, STATUS_INVALID, "a prediction is not finite");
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

/* The input may be in a sister format, which names the same columns. */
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

static bool score_checkpoint(const struct saved_model *saved, const struct scoring *scoring,
                             const struct deadline *deadline, struct error *error)
{
    struct store *store = store_create(&saved->schema, (struct shard){0, 1}, NULL, error);
    TRY(store);
    struct local local = local_borrow(store);
    bool ok = checkpoint_restore(&saved->checkpoint, store, error) &&
              score_files(scoring, &local.client, deadline, error);
    store_destroy(store);
    return ok;
}

/* Lets score_files() pull from an export. */
struct export_client {
    struct client client;
    struct mapped_model mapped;
};

static bool pull_from_export(struct client *client, struct exchange *exchange, struct error *error)
{
    (void)error;
    const struct mapped_model *mapped = &((struct export_client *)client)->mapped;
    mapped_model_pull(mapped, &exchange->pulls);
    if (exchange->dense) {
        memcpy(exchange->dense, mapped->dense,
               schema_dense_count(&mapped->saved->schema) * sizeof(float));
    }
    return true;
}

static bool score_export(const struct saved_model *saved, const struct scoring *scoring,
                         const struct deadline *deadline, struct error *error)
{
    static const struct client_ops OPS = {.receive = pull_from_export};
    struct export_client export = {.client.ops = &OPS};
    bool ok = mapped_model_open(&export.mapped, saved, error) &&
              score_files(scoring, &export.client, deadline, error);
    mapped_model_close(&export.mapped);
    return ok;
}

static bool predict(const struct options *options, struct saved_model *saved,
                    struct data_files *input, struct error *error)
{
    const struct job *job = &options->job;
    TRY(saved_model_open(saved, job->tool.from, error));
    TRY(saved_model_check_runnable(saved, error));
    if (job->tool.output) {
        return FAIL(error, STATUS_INVALID,
                    "predict takes no --output: it prints to standard output");
    }
    if (!files_find(input, &job->tool.input, job->data.pipe_command, error)) {
        return FAIL_WITHIN(error, "--input");
    }
    if (input->paths.count == 0) {
        return FAIL(error, STATUS_INVALID, "--input is needed: the examples to score");
    }
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&job->cluster)};
    struct bad_lines bad_lines = {0};
    TRY(take_reading_options(&saved->features, job, error));
    TRY(open_bad_lines(&bad_lines, job, input, &deadline, error));
    TRY(simd_select(job->training.cpu_level, error));
    TRY(device_select((enum device)job->training.device, job->cluster.trainer_id, error));

    struct chars text = {0};
    struct scoring scoring = {&saved->model,
                              input,
                              FOR_PREDICTION,
                              &bad_lines,
                              .take = print_scores,
                              .context = &text,
                              .threads = scoring_threads(options)};
    bool ok =
        (saved->is_checkpoint ? score_checkpoint : score_export)(saved, &scoring, &deadline, error);
    free(text.items);
    TRY(ok);
    return bad_limit_check(&bad_lines.limit, bad_lines.count, bad_lines.examples, true, error);
}

static int run(const struct options *options)
{
    struct saved_model saved;
    struct error error;
    struct data_files input = {0};
    bool ok = predict(options, &saved, &input, &error);
    files_close(&input);
    saved_model_close(&saved);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_PREDICT = {"sounder",
                                        "Usage: sounder predict --from PATH --input FILE\n"
                                        "Prints one probability for each example, in order. PATH "
                                        "is a checkpoint folder or an exported\n"
                                        "file. The examples need no label.\n",
                                        .run = run};
