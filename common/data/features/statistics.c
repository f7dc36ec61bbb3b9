#include "common/data/features/statistics.h"

#include <math.h>

#include "common/base/random.h"
#include "common/base/sort.h"
#include "common/data/features/inference.h"
#include "common/data/formats/scanner.h"

enum {
    EXAMPLES_MAX = 1000000,
    FILES_MAX = 100,
    SAMPLE_MAX = 16384,
};

/* Welford's running moments, and a uniform sample. */
struct moments {
    uint64_t count;
    double mean;
    double squares;
    struct doubles sample;
};

struct gathering {
    struct moments *moments; /* for each number of an example */
    struct example example;
};

static bool needs_statistics(const struct column *column)
{
    return column->role == ROLE_NUMBER &&
           (column->transform == TRANSFORM_STANDARDIZE || column->transform == TRANSFORM_BUCKET);
}

static bool add_number(struct moments *moments, double number, bool samples, struct error *error)
{
    if (isnan(number)) {
        return true;
    }
    double gap = number - moments->mean;
    moments->mean += gap / (double)++moments->count;
    moments->squares += gap * (number - moments->mean);
    if (!samples || moments->sample.count < SAMPLE_MAX) {
        return !samples || ARRAY_PUSH(&moments->sample, number, error);
    }
    uint64_t place = random_at(0, moments->count) % moments->count;
    if (place < SAMPLE_MAX) {
        moments->sample.items[place] = number;
    }
    return true;
}

/* A bad line is for training to report. */
static bool add_line(void *context, struct span line, struct record record, struct error *error)
{
    struct gathering *gathering = context;
    const struct feature_schema *features = record.dialect->features;
    if (!format_read_example(line, record.dialect, &gathering->example, error)) {
        return true;
    }
    for (size_t i = 0; i < features->columns.count; i++) {
        const struct column *column = &features->columns.items[i];
        for (size_t j = 0; needs_statistics(column) && j < column->width; j++) {
            TRY(add_number(&gathering->moments[column->raw + j],
                           gathering->example.numbers.items[column->raw + j],
                           column->transform == TRANSFORM_BUCKET, error));
        }
    }
    return true;
}

static bool read_file(struct scanner like, size_t file, uint64_t most, struct gathering *gathering,
                      struct error *error)
{
    const struct data_files *files = like.files;
    if (files->sizes.items[file] > 0 || files_is_remote(files->paths.items[file])) {
        return scanner_visit_file(like, file, most, add_line, gathering, error);
    }
    if (files->paths.items[file] != files->pipe) {
        return true;
    }
    struct source *source = files_open(files, file, like.deadline, error);
    TRY(source);
    struct span head;
    bool ok = source_peek(source, INFERENCE_BYTES, true, &head, error) &&
              scanner_visit_head(like, file, head, most, add_line, gathering, error);
    files_put_back(files, file, source);
    return ok;
}

static bool conclude(struct column *column, struct moments *moments, size_t buckets,
                     struct error *error)
{
    for (size_t j = 0; column->transform == TRANSFORM_STANDARDIZE && j < column->width; j++) {
        double deviation = sqrt(moments[j].squares / (double)MAX(moments[j].count, 1));
        column->statistics.items[2 * j] = moments[j].mean;
        column->statistics.items[2 * j + 1] = deviation > 0 ? deviation : 1;
    }
    const struct doubles *sample = &moments->sample;
    sort_doubles(sample->items, sample->count);
    /* An edge is the first new value from a quantile on, so equal values share a bucket. */
    for (size_t b = 1, at = 1; b < buckets; b++, at++) {
        at = MAX(at, b * sample->count / buckets);
        while (at < sample->count && sample->items[at] == sample->items[at - 1]) {
            at++;
        }
        if (at < sample->count) {
            TRY(ARRAY_PUSH(&column->statistics, sample->items[at], error));
        }
    }
    return true;
}

bool statistics_gather(struct feature_schema *features, const struct data_files *files,
                       size_t buckets, const struct deadline *deadline, struct error *error)
{
    bool needed = false;
    for (size_t i = 0; i < features->columns.count; i++) {
        needed |= needs_statistics(&features->columns.items[i]);
    }
    if (!needed) {
        return true;
    }
    struct gathering gathering = {
        .moments = allocate(features->raw_numbers, sizeof(struct moments), error)};
    TRY(gathering.moments);
    struct scanner like = {files, features, deadline, FOR_TRAINING, .tolerant = true};
    size_t count = MIN(files->paths.count, FILES_MAX);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = read_file(like, i * files->paths.count / count, EXAMPLES_MAX / count, &gathering,
                       error);
    }
    for (size_t i = 0; ok && i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        ok = !needs_statistics(column) ||
             conclude(column, gathering.moments + column->raw, buckets, error);
    }
    for (size_t i = 0; i < features->raw_numbers; i++) {
        free(gathering.moments[i].sample.items);
    }
    free(gathering.moments);
    example_close(&gathering.example);
    return ok;
}
