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

/* A column or an input that needs statistics. */
struct need {
    struct doubles *statistics;
    size_t raw; /* where its numbers are in an example */
    size_t width;
    size_t buckets; /* 0 to standardise them */
};

struct gathering {
    struct ARRAY_OF(struct need) needs;
    struct moments *moments; /* for each number of an example */
    struct example example;
};

static bool list_needs(struct gathering *gathering, struct feature_schema *features, size_t buckets,
                       struct error *error)
{
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        bool has_buckets = column->transform == TRANSFORM_BUCKET;
        if (column->role == ROLE_NUMBER &&
            (has_buckets || column->transform == TRANSFORM_STANDARDIZE)) {
            struct need need = {&column->statistics, column->raw, column->width,
                                has_buckets ? buckets : 0};
            TRY(ARRAY_PUSH(&gathering->needs, need, error));
        }
    }
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        struct input *input = &features->inputs.list.items[i];
        struct need need = {&input->statistics, features->layout.bindings[i].raw,
                            input_raw_numbers(input),
                            input->type == INPUT_BUCKET ? input->buckets : 0};
        if (need.buckets > 0 || input_standardizes(input)) {
            TRY(ARRAY_PUSH(&gathering->needs, need, error));
        }
    }
    return true;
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
    if (!format_read_example(line, record.dialect, &gathering->example, error)) {
        return true;
    }
    for (size_t i = 0; i < gathering->needs.count; i++) {
        const struct need *need = &gathering->needs.items[i];
        for (size_t raw = need->raw; raw < need->raw + need->width; raw++) {
            TRY(add_number(&gathering->moments[raw], gathering->example.numbers.items[raw],
                           need->buckets > 0, error));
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

static void set_moments(const struct need *need, const struct moments *moments)
{
    for (size_t j = 0; j < need->width; j++) {
        double deviation = sqrt(moments[j].squares / (double)MAX(moments[j].count, 1));
        need->statistics->items[2 * j] = moments[j].mean;
        need->statistics->items[2 * j + 1] = deviation > 0 ? deviation : 1;
    }
}

/* An edge is the first new value from a quantile on, so equal values share a bucket. */
static bool set_edges(const struct need *need, struct doubles *sample, struct error *error)
{
    sort_doubles(sample->items, sample->count);
    need->statistics->count = 0;
    for (size_t b = 1, at = 1; b < need->buckets; b++, at++) {
        at = MAX(at, b * sample->count / need->buckets);
        while (at < sample->count && sample->items[at] == sample->items[at - 1]) {
            at++;
        }
        if (at < sample->count) {
            TRY(ARRAY_PUSH(need->statistics, sample->items[at], error));
        }
    }
    return true;
}

static bool gather(struct gathering *gathering, struct scanner like, struct error *error)
{
    gathering->moments = allocate(like.features->raw_numbers, sizeof(struct moments), error);
    TRY(gathering->moments);
    size_t files = like.files->paths.count;
    size_t count = MIN(files, FILES_MAX);
    for (size_t i = 0; i < count; i++) {
        TRY(read_file(like, i * files / count, EXAMPLES_MAX / count, gathering, error));
    }
    for (size_t i = 0; i < gathering->needs.count; i++) {
        const struct need *need = &gathering->needs.items[i];
        if (need->buckets > 0) {
            TRY(set_edges(need, &gathering->moments[need->raw].sample, error));
        } else {
            set_moments(need, gathering->moments + need->raw);
        }
    }
    return true;
}

bool statistics_gather(struct feature_schema *features, const struct data_files *files,
                       size_t buckets, const struct deadline *deadline, struct error *error)
{
    struct gathering gathering = {0};
    struct scanner like = {files, features, deadline, FOR_TRAINING, .tolerant = true};
    bool ok = list_needs(&gathering, features, buckets, error) &&
              (gathering.needs.count == 0 || gather(&gathering, like, error));
    for (size_t i = 0; gathering.moments && i < features->raw_numbers; i++) {
        free(gathering.moments[i].sample.items);
    }
    free(gathering.moments);
    free(gathering.needs.items);
    example_close(&gathering.example);
    return ok;
}
