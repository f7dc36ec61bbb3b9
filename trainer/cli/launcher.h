/* Runs one job on this host as child processes, and leaves none of them behind. */
#pragma once

#include "common/options/options.h"

struct launch {
    const struct options *options; /* every child gets the ones that the user gave */
    size_t pservers;
    size_t trainers;
};

/* Returns the job's exit status: that of the first child to fail, or 1 if one crashed. */
int launch_job(const struct launch *launch);
