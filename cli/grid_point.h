/* One combination of sounder grid, and its folder. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "common/options/options.h"

enum {
    GRID_AXES = 3
};

/* For each axis, its option and the one that it sets. */
extern const struct grid_axis {
    const char *list;
    const char *option;
    const char *abbreviation;
} GRID_AXIS[GRID_AXES];

struct grid_point {
    char name[128];
    char folder[PATH_MAX];
    struct options options; /* as the user would give them to sounder run */
    json_t *figures;        /* as in --curves; NULL until the point has finished */
};

/* values[a] is NULL to leave an axis as it is. Call grid_point_close() afterwards, also on failure.
 */
bool grid_point_init(struct grid_point *point, const struct options *options,
                     const char *grid_folder, const char *const values[GRID_AXES],
                     struct error *error);
void grid_point_close(struct grid_point *point);

/* Takes the figures of an earlier run, if there are any. Fails if the folder is of another job. */
bool grid_point_resume(struct grid_point *point, struct error *error);

/* Trains it, from its checkpoint if it has one. Returns the exit status. */
int grid_point_run(struct grid_point *point, const char *tensorboard);
