/* What a job's evaluations on --dev have come to, and the rules that follow from them. No I/O. */
#pragma once

#include "common/checkpoint/quality.h"
#include "common/settings/optimizer.h"

struct evaluation {
    uint64_t step;
    uint64_t trained_examples;
    struct quality quality;
};

/* What is kept of every evaluation: the main head's figures, and each head's lead figure. */
struct history_point {
    uint64_t step;
    uint64_t trained_examples;
    uint64_t examples;
    uint64_t bad_lines;
    struct figures main;
    double leads[HEADS_MAX];
};

enum {
    HISTORY_MAX = 256
};

/* A zeroed one has seen none. */
struct validation {
    uint64_t evaluations;
    uint64_t misses;          /* since the best */
    uint64_t decays;          /* all the misses so far */
    struct evaluation latest; /* it has no examples if there has been none */
    struct evaluation best;
    uint64_t best_id; /* of the checkpoint that holds it, with --early-stop; or 0 */
    size_t history_count;
    struct history_point history[HISTORY_MAX]; /* once it is full, every other one is dropped */
};

/* Returns whether it is the best so far. */
bool validation_add(struct validation *validation, const struct evaluation *evaluation,
                    const struct evaluation_settings *settings);

bool validation_stops(const struct validation *validation,
                      const struct evaluation_settings *settings);

/* What a plateau schedule multiplies the learning rates by. */
double validation_rate_scale(const struct validation *validation,
                             const struct optimizer_settings *optimizer);

json_t *validation_to_json(const struct validation *validation);

/* NULL gives a zeroed one. */
void validation_from_json(struct validation *validation, const json_t *object);
