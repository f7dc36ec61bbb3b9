/* The table and the verdict of sounder compare, on standard output. */
#pragma once

#include "cli/trial.h"
#include "common/options/job.h"

/* `baseline` may be NULL. Returns whether the comparison passed. */
bool verdict_print(const struct job *job, const struct trial trials[TRIALS],
                   const struct trial *baseline);
