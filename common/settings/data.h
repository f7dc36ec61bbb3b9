#pragma once

#include "common/settings/settings.h"

enum split {
    SPLIT_CHUNK,
    SPLIT_EXAMPLE,
    SPLIT_NONE,
};

/* Which examples are read, and in what order. */
struct data_settings {
    struct strings train;
    struct strings dev;
    double dev_share; /* of `train`, in place of `dev`; or 0 */
    struct strings test;
    const char *pipe_command;
    const char *max_bad_lines;
    const char *bad_lines_file;
    bool shuffle;
    uint64_t shuffle_window;
    int split;
    double negative_sample_rate;
    double upstream_sample_rate;
};

static inline bool data_has_dev(const struct data_settings *data)
{
    return data->dev.count > 0 || data->dev_share > 0;
}

enum quoting {
    QUOTING_AUTO,
    QUOTING_STANDARD,
    QUOTING_BACKSLASH,
    QUOTING_NONE,
};

enum transform {
    TRANSFORM_LOG,
    TRANSFORM_STANDARDIZE,
    TRANSFORM_BUCKET,
    TRANSFORM_NONE,
};

/* How a line becomes features. */
struct column_settings {
    const char *format;
    const char *label;
    const char *positive;
    const char *label_threshold;
    const char *trials;
    const char *weight;
    bool dense_floats;
    const char *categorical;
    const char *dense;
    const char *dense_transform;
    uint64_t buckets;
    const char *multi;
    const char *multi_separator;
    const char *pooling;
    const char *features;
    const char *ignore;
    const char *names;
    const char *missing;
    const char *separator;
    int quoting;
    int decimal;
    bool skips_checks;  /* no option: --auto judges the columns itself, and wants no warnings */
    bool for_ctr_model; /* no option: --model ctr has a format and id groups of its own */
};
