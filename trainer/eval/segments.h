/* --by: the figures of each value of a column. For one thread at a time. */
#pragma once

#include "trainer/eval/model_metrics.h"

enum {
    SEGMENTS_MAX = 1000,         /* values that come after so many others share one more segment */
    SEGMENTS_BINS_MAX = 1 << 22, /* over all segments and heads; past that, the largest lose some */
};

struct segmentation;

/* The model's feature schema keeps that one column. */
struct segmentation *segments_create(const struct model *model, struct error *error);
void segments_destroy(struct segmentation *segments);

/* Takes a batch that has been scored. */
bool segments_add(struct segmentation *segments, const struct batch *batch, struct error *error);

/* An object from each value to its figures, the largest segment first. */
json_t *segments_json(struct segmentation *segments, struct error *error);
