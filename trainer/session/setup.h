/* Everything that a trainer works out, and checks, before it joins a job. */
#pragma once

#include "common/cluster/member.h"
#include "common/model/model.h"
#include "common/options/options.h"
#include "trainer/eval/progressive_window.h"
#include "trainer/loader/sampler.h"

struct setup {
    const struct job *job; /* points at the next */
    struct job own_job;    /* a shallow copy, in which a checkpoint may change the slice count */
    bool slices_given;
    struct data_files train;
    struct data_files dev;
    struct data_files test; /* of trainer 0 only */
    struct bad_lines *bad_lines;
    struct progressive_window *window; /* or NULL */
    /* Trainer 0 settles the input, and the others are told of it at the start. */
    struct feature_schema features;
    struct model model;
    struct range slices; /* this trainer's */
};

bool setup_check_place(const struct job *job, struct error *error);

/* Opens no output and reads no data. *setup must not move. Call setup_close() afterwards, also on
 * failure. */
bool setup_init(struct setup *setup, const struct job *job, struct error *error);
void setup_close(struct setup *setup);

void setup_set_slices(struct setup *setup, uint64_t slices);

/* Takes the layout that the text describes, and builds the model for it. */
bool setup_adopt_features(struct setup *setup, const char *text, struct error *error);

/* What this trainer must have in common with the others. */
void setup_signature(const struct setup *setup, struct config_signature *signature);

/* The same for a checkpoint, which records trainer 0's data even where the others have their own.
 */
void setup_saved_signature(const struct setup *setup, struct config_signature *signature);

/* How much of --steps this trainer has behind it. */
uint64_t setup_batches_done(const struct setup *setup, const struct position *position);
/* Whether --epochs and --steps leave it anything to train on. */
bool setup_has_work(const struct setup *setup, const struct position *start);
struct data_plan setup_training_plan(const struct setup *setup, const struct position *start);

/* The first of the job's inputs that can be read only once, or NULL. */
const char *setup_pipe(const struct setup *setup);

/* Logs the mode, the batch and the kernels, and warns of options that do nothing. */
void setup_describe(const struct setup *setup, const struct options *options);
