/* The last lines of a job that is done: where its model is, and the commands that use it. */
#pragma once

#include "common/options/given.h"

void next_steps_log(const struct options *options);
