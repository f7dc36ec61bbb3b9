/* Works out, once, where each of a graph's values lies and how its deltas come together. */
#pragma once

#include "common/model/graph/graph.h"

/* Gives the graph's error if it has one. Call it again after any change to the graph. */
bool graph_plan(struct graph *graph, struct error *error);
