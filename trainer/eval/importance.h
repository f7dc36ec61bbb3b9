/* --importance: how much worse a model does when one column's values are dealt to other examples.
 */
#pragma once

#include "trainer/eval/example_sample.h"
#include "trainer/eval/scoring.h"

struct importance_request {
    const struct example_sample *sample; /* not empty */
    const struct model *model;
    struct scorer *scorer; /* of model_metrics_list_outputs(); it has read all its files */
    size_t threads;        /* the scorer's */
    void (*note_progress)(void *context, double share); /* is called on the caller's thread */
    void *context;
};

/* Adds `importance`, `importance_examples` and `importance_metric` to a summary and, for a model
 * with several heads, `head_importance`. The result does not depend on the threads. */
bool importance_measure(const struct importance_request *request, json_t *summary,
                        struct error *error);
