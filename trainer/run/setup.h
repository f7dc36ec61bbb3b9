/* Everything that a trainer works out, and checks, before it joins a job. */
#pragma once

#include "common/cluster/member.h"
#include "common/options/options.h"
#include "trainer/data/dealer.h"
#include "trainer/model/model.h"
#include "trainer/run/init_params.h"

struct setup {
    const struct job *job;
    struct model model;
    struct data_files train;
    struct data_files test;         /* of trainer 0 only */
    struct init_params init_params; /* likewise */
    struct range slices;            /* this trainer's */
};

/* Opens no output and reads no pipe. Call setup_close() afterwards, also on failure. */
bool setup_init(struct setup *setup, const struct job *job, struct error *error);
void setup_close(struct setup *setup);

/* Whether this trainer is the one to load --init-params. */
bool setup_loads(const struct setup *setup);

/* What this trainer must have in common with the others. */
void setup_terms(const struct setup *setup, struct terms *terms);

struct data_plan setup_training_plan(const struct setup *setup);

/* Logs the mode, the batch, the model and the kernels, and warns of options that do nothing. */
void setup_describe(const struct setup *setup, const struct options *options);
