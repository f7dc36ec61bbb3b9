/* --against: lines up two models' batches, example by example. Each model parses the file by its
 * own columns, so a line may be bad for only one of them. */
#pragma once

#include "common/model/model.h"
#include "trainer/eval/paired.h"

/* In each pair, --from comes first. A zeroed one is closed. */
struct against {
    const struct model *models[2];
    const struct head *heads[2]; /* binary; NULL unless both models have one */
    struct paired paired;
};

/* The first model's first binary head meets the head of the second that reads the same label column
 * or, if there is none, its first binary head. */
void against_init(struct against *against, const struct model *first, const struct model *second,
                  uint64_t seed);
void against_close(struct against *against);

/* Takes the scored batches of the same lines. Either is NULL if its model has read all. */
bool against_add(struct against *against, const struct batch *const batches[2],
                 struct error *error);

/* Adds `examples`, `auc_difference` and `logloss_difference`, if there are heads to compare. */
bool against_conclude(struct against *against, json_t *object, struct error *error);
