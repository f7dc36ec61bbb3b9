/* The table and the verdict of sounder compare, on standard output. */
#pragma once

#include "cli/trial.h"

struct criteria {
    double delta;             /* the most that two losses of one step may differ by */
    bool by_step;             /* the cluster's losses are held to that */
    double cluster_auc_delta; /* NaN if the two runs' AUCs are not compared */
    double auc_delta;         /* against the baseline */
    size_t matching_steps;    /* those in which both runs see the same examples */
    bool whole_epochs;        /* so both must train on as many examples */
};

/* `baseline` may be NULL. Returns whether the comparison passed. */
bool verdict_print(struct criteria criteria, const struct trial trials[TRIALS],
                   const struct trial *baseline);
