/* The choices that --auto can make, where it starts, and the steps from one recipe to the next. No
 * I/O. */
#pragma once

#include "cli/auto_columns.h"

enum {
    TRIAL_EXAMPLES_MAX = 1000000 /* a trial of larger data trains on so many */
};

/* What the recipes are for. */
struct problem {
    const struct options *options;
    const struct column_findings *findings;
};

struct recipe {
    const char *model;
    bool is_large;
    bool doubts_numbers; /* the doubtful columns are categories */
    const char *transform;
    uint64_t epochs;
    double lr;
    double sparse_lr;
    double sparse_l2;
    bool is_plain; /* it leaves out rows' ids, and otherwise keeps every default */
};

/* Whether a model file or earlier weights settle the columns and the layers, which leaves the rates
 * and the epochs. */
bool job_has_fixed_model(const struct job *job);

uint64_t problem_batch_size(const struct problem *problem);

struct recipe recipe_first(const struct problem *problem);
struct recipe recipe_plain(const struct problem *problem);

/* A change that is worth a trial. One that does not apply leaves the recipe's options as they are.
 */
struct recipe_step {
    const char *name;
    void (*take)(struct recipe *recipe, const struct problem *problem);
    bool repeats;  /* while it helps */
    bool reverses; /* the one before, so it is skipped if that has helped */
};

/* The most promising come first. The last has no name. */
const struct recipe_step *recipe_steps(const struct problem *problem);

/* Adds the recipe's options as job_variant_change() does, but for those that the user gave. */
bool recipe_list_changes(const struct recipe *recipe, const struct problem *problem,
                         struct strings *changes, struct error *error);

/* Whether a recipe may set the option. */
bool recipe_may_set(const struct option *option);
