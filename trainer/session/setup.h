/* What a trainer makes of its options before it joins a job: its data, its model and its share. */
#pragma once

#include "common/cluster/assignment.h"
#include "common/model/model.h"
#include "common/options/options.h"
#include "common/settings/signature.h"
#include "trainer/loader/sampler.h"
#include "trainer/report/training_log.h"

/* It must not move. */
struct setup {
    const struct job *job; /* points at the next */
    struct job own_job;    /* a shallow copy, in which a checkpoint may change the slice count */
    bool slices_given;
    struct assignment assignment;
    struct range slices; /* its own */

    struct data_files train;
    struct data_files dev;
    struct data_files test; /* only of a trainer that may lead */
    struct bad_lines *bad_lines;
    struct progressive_window *window; /* or NULL */

    /* The chief chooses the features, and the others are told of them at the start. */
    struct feature_schema features;
    struct model model;
    /* With libsounder there is no data, and this describes the program's tables and tensors. */
    const char *own_model;
};

/* Finds the data, reads any model file and checks the options against both, but opens no output and
 * reads no example. Call setup_close() afterwards, also on failure. */
bool setup_init(struct setup *setup, const struct job *job, struct assignment assignment,
                struct error *error);
/* For libsounder, which then adds to model.schema and sets own_model. */
void setup_init_own(struct setup *setup, const struct job *job);
void setup_close(struct setup *setup);

static inline bool setup_is_chief(const struct setup *setup)
{
    return assignment_is_chief(&setup->assignment);
}

/* Whether it is the chief or could become that, and so must be able to test and write the outputs.
 */
static inline bool setup_may_lead(const struct setup *setup)
{
    return setup_is_chief(setup) || cluster_is_elastic(&setup->job->cluster);
}

void setup_set_slices(struct setup *setup, uint64_t slices);

/* Takes the features that the text describes, and builds the model for them. */
bool setup_adopt_features(struct setup *setup, const char *text, struct error *error);

/* What this trainer must have in common with the others, but for its files (job_files.h). */
void setup_signature(const struct setup *setup, struct config_signature *signature);
/* The same for a checkpoint, with a summary of this trainer's files. */
void setup_saved_signature(const struct setup *setup, struct config_signature *signature);

/* Of the job's checkpoints and exports. */
uint64_t setup_saved_format(const struct setup *setup);

/* Outside sync mode: how many of so many steps fall to a slice, if no trainer is lost. */
uint64_t setup_steps_of_slice(const struct setup *setup, uint64_t steps, uint64_t slices,
                              size_t slice);
/* What --steps allows this trainer's slices in all. */
uint64_t setup_batches_allowed(const struct setup *setup);
/* How much of that it has behind it. */
uint64_t setup_batches_done(const struct setup *setup, const struct position *position);
/* Whether --epochs and --steps leave it anything to train on. */
bool setup_has_work(const struct setup *setup, const struct position *start);

struct data_plan setup_training_plan(const struct setup *setup, const struct position *start);
struct training_log_config setup_log_config(const struct setup *setup);

/* The first of the job's inputs that can be read only once, or NULL. */
const char *setup_pipe(const struct setup *setup);
