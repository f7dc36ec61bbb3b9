/* The course of training in bounded memory, for a report. A zeroed one is empty. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum {
    CURVE_POINTS_MAX = 200
};

/* A run of steps. */
struct curve_point {
    double last_step;
    double steps;
    double examples;
    double loss; /* summed over them */
    double seconds;
};

/* Whenever it is full, neighbours are joined. */
struct curve {
    size_t count;
    struct curve_point points[CURVE_POINTS_MAX];
};

void curve_add(struct curve *curve, struct curve_point step);
json_t *curve_to_json(const struct curve *curve);
void curve_from_json(struct curve *curve, const json_t *list);
