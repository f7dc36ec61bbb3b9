#include "cli/scored_input.h"

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/base/thread.h"
#include "common/data/formats/format.h"
#include "common/model/backend/device.h"

enum {
    NAMED_COLUMNS_MAX = 8 /* in a warning */
};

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

void scored_input_warn(const struct unknown_ids *unknown)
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

size_t scored_input_threads(const struct options *options)
{
    if (options->job.training.device != DEVICE_CPU) {
        return 0;
    }
    return options_given(options, "threads") ? options->job.cluster.threads
                                             : MIN(thread_usable_cores(), THREADS_MAX);
}

/* The input may be in a sister format, which names the same columns. A table's is also detected. */
bool scored_input_take_options(struct feature_schema *features, const struct job *job,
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

bool scored_input_open_bad_lines(struct bad_lines *bad_lines, const struct job *job,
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
