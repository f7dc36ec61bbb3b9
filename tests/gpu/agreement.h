/* The CUDA back end against the portable CPU code. It needs no library, so that it builds on any
 * machine with a GPU. */
#pragma once

#include "common/base/random.h"
#include "common/model/backend/cuda/plugin.h"
#include "common/model/pass.h"

#define CUDA (SOUNDER_CUDA_PLUGIN.backend)

/* Ends the program if the call fails. */
extern struct error error;
void require(bool ok);

void fill_random(struct random *random, struct floats *values, size_t count, float radius);

/* Ragged, a slot gets lists of 0 to 3 ids, with values. Low ids are the commonest. */
void make_ids(struct random *random, struct id_group *group, size_t examples, size_t slots,
              uint32_t ids, bool ragged);

/* Counts a failure, and says so, unless each value is within `tolerance` of the expected one, as a
 * share of the largest. */
void expect_near(const char *what, const float *actual, const float *expected, size_t count,
                 double tolerance);

/* The CPU's matrix products round their factors to bfloat16 while this is set, as the GPU's do. */
extern bool products_round;

/* Random embeddings for the batch's ids, and random dense weights. */
void fill_parameters(struct random *random, const struct model *model, struct batch *batch,
                     struct floats *weights, float radius);

/* Compares a training step and a prediction with the CPU's, and repeats them for the same bits. */
void check_passes(const char *what, const struct model *model, const struct batch *batch,
                  const float *weights);

void check_operations(void);
void check_graphs(void);
void check_models(void);
void time_criteo_dnn(void);
