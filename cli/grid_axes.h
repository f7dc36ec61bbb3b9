/* The options that sounder grid varies, and the values of each. */
#pragma once

#include "common/options/options.h"

enum {
    GRID_USUAL_AXES = 3, /* the batch size, the epochs and the rate come first in every grid */
    GRID_AXES_MAX = 16
};

struct grid_axis {
    const struct option *option;
    const char *abbreviation; /* in a point's name */
    struct strings values;    /* none leaves the option as it is */
};

struct grid_axes {
    size_t count;
    struct grid_axis items[GRID_AXES_MAX];
};

/* From --grid, --grid-bsz, --grid-epoch and --grid-lr. Call grid_axes_close() afterwards, also on
 * failure. */
bool grid_axes_read(struct grid_axes *axes, const struct options *options, struct error *error);
void grid_axes_close(struct grid_axes *axes);
