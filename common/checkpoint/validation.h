/* What a job's evaluations on --dev have come to, and the rules that follow from them. No I/O. */
#pragma once

#include <jansson.h>

#include "common/settings/optimizer.h"
#include "common/settings/training.h"

/* NaN where a figure is undefined: an AUC without both labels, calibration without a positive. */
struct quality {
    uint64_t examples; /* 0 if nothing was evaluated */
    uint64_t bad_lines;
    double auc;
    double logloss;
    double accuracy;
    double calibration;
    double group_auc;
    double base_rate; /* the positives' share. It is not saved, so it is 0 in one that was read. */
};

json_t *quality_to_json(const struct quality *quality);
struct quality quality_from_json(const json_t *object);

/* "examples=100 auc=0.7500 ..." */
struct quality_text {
    char text[192];
};
struct quality_text quality_describe(const struct quality *quality);

/* Higher is better, and an undefined figure is the worst. */
double quality_score(const struct quality *quality, enum metric metric);

struct evaluation {
    uint64_t step;
    uint64_t trained_examples;
    struct quality quality;
};

enum {
    HISTORY_MAX = 256
};

/* A zeroed one has seen none. */
struct validation {
    uint64_t evaluations;
    uint64_t misses; /* since the best */
    uint64_t decays; /* all the misses so far */
    struct evaluation best;
    uint64_t best_id; /* of the checkpoint that holds it, with --early-stop; or 0 */
    size_t history_count;
    struct evaluation history[HISTORY_MAX]; /* once it is full, every other one is dropped */
};

/* Returns whether it is the best so far. */
bool validation_add(struct validation *validation, struct evaluation evaluation,
                    enum metric metric);

/* It has no examples if there has been none. */
struct evaluation validation_latest(const struct validation *validation);

bool validation_stops(const struct validation *validation,
                      const struct evaluation_settings *settings);

/* What a plateau schedule multiplies the learning rates by. */
double validation_rate_scale(const struct validation *validation,
                             const struct optimizer_settings *optimizer);

json_t *validation_to_json(const struct validation *validation);

/* NULL gives a zeroed one. */
void validation_from_json(struct validation *validation, const json_t *object);
