/* --report: one HTML page that needs no other file and runs no script. */
#pragma once

#include <jansson.h>

#include "common/base/clock.h"
#include "common/options/options.h"

struct report_run {
    const char *name;
    json_t *figures; /* as in --curves; NULL if the run failed */
    /* Its own, in every run or in none. Such runs come best first. */
    const struct options *options;
};

struct report {
    const char *command;
    const struct options *options; /* its --report is the file */
    const struct report_run *runs;
    size_t run_count;
    const char *verdict;  /* or NULL */
    bool of_saved_models; /* so the options of training say nothing of them */
};

bool report_write(const struct report *report, const struct deadline *deadline,
                  struct error *error);
