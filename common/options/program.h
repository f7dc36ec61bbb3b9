/* What every program's main() does: load the options, answer --help, --version and
 * --print-config, or else run. */
#pragma once

#include "common/options/options.h"

struct program {
    const char *name;
    const char *usage;                         /* the lines above the options in --help */
    int (*run)(const struct options *options); /* returns the exit status */
    bool networked;                            /* it needs job.credentials */
    bool starts_job;                           /* so it heeds --wait-for */
};

/* Returns the exit status. */
int program_main(const struct program *program, char *const *arguments);
