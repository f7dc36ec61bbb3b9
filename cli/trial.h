/* What one run of a job came to, for sounder compare: its losses and its test figures. */
#pragma once

#include "common/base/array.h"
#include "common/checkpoint/quality.h"

enum {
    TRIAL_LOCAL,
    TRIAL_CLUSTER,
    TRIALS
};

extern const char *const TRIAL_NAMES[TRIALS];

/* A zeroed one is empty. */
struct trial {
    struct doubles losses;
    struct quality test; /* its figures are NaN if there is none */
    json_t *figures;     /* those of --curves, which a baseline does not keep */
};

/* Reads a run's outputs. Each loss is the mean of `group` lines of the loss log. */
bool trial_read(struct trial *trial, const char *loss_log, const char *summary, size_t group,
                struct error *error);
void trial_close(struct trial *trial);

/* A baseline is both trials of an earlier comparison, as JSON. */
bool baseline_read(struct trial trials[TRIALS], const char *path, struct error *error);
bool baseline_write(const struct trial trials[TRIALS], const char *path, struct error *error);
