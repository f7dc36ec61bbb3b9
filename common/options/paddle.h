/* The variables that PaddlePaddle's users already have. Any flag or SOUNDER_ key beats them. */
#pragma once

#include "common/options/given.h"

bool paddle_knows(struct span variable);

/* Records a variable that paddle_knows(). `origin` is one of the two ORIGIN_PADDLE ones. */
bool paddle_set(struct options *options, struct span variable, const char *text, enum origin origin,
                const char *where, struct error *error);

/* Turns USE_L2_DECAY and LR_DECAY into the options that they stand for in the ctr model. */
bool paddle_apply_switches(struct options *options, struct error *error);

/* The same for the variables that describe a cluster, and for FLAGS_rpc_*. */
bool paddle_apply_cluster(struct options *options, struct error *error);

/* Warns if those variables made a cluster, and --mode leaves open what the batch size means. */
void paddle_warn_of_batch_size(const struct options *options);
