/* One combination of sounder grid, and its folder. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "cli/grid_axes.h"

struct grid_point {
    char name[NAME_MAX + 1];
    const char *values[GRID_AXES_MAX]; /* borrowed from the axes; NULL for one with no values */
    char folder[PATH_MAX];
    struct options options; /* as the user would give them to sounder run */
    json_t *figures;        /* as in --curves; NULL until the point has finished */
};

/* Makes the axes' n-th combination. Call grid_point_close() afterwards, also on failure. */
bool grid_point_init(struct grid_point *point, const struct options *options,
                     const char *grid_folder, const struct grid_axes *axes, size_t n,
                     struct error *error);
void grid_point_close(struct grid_point *point);

/* Takes the figures of an earlier run, if there are any. Fails if the folder is of another job. */
bool grid_point_resume(struct grid_point *point, struct error *error);

/* Trains it, from its checkpoint if it has one. Returns the exit status. */
int grid_point_run(struct grid_point *point, const char *tensorboard);
