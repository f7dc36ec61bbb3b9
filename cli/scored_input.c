#include "cli/scored_input.h"

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/base/thread.h"
#include "common/data/formats/format.h"
#include "common/model/backend/device.h"

void scored_input_warn(const struct unknown_ids *unknown)
{
    struct id_warnings warnings = unknown_ids_warnings(unknown);
    if (*warnings.unknown) {
        log_warning("%s", warnings.unknown);
    }
    if (*warnings.missing) {
        log_warning("%s", warnings.missing);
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
