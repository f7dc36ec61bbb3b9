/* Improves on the first recipe a step at a time, for as long as a budget of work lasts. */
#pragma once

#include "cli/auto_recipe.h"

#define AUTO_DEV_SHARE "0.1"

/* Sets *best, and returns an exit status. It has logged any failure. `setup` is the one
 * that gave the findings. */
int auto_search(const struct problem *problem, const struct setup *setup, struct recipe *best);
