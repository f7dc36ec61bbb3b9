/* Tells the user when a finished job's model is useless, and why that is likely. */
#pragma once

#include "common/options/job.h"
#include "trainer/report/summary.h"

/* It judges each head by the test data, else the dev data, else the progressive window, else the
 * training loss. It only warns; --min-auc and the other gates fail a job. */
void diagnosis_warn(const struct summary *summary, const struct curve *curve,
                    const struct model *model, const struct job *job);
