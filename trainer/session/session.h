/* A trainer's part in a job, from the first read to the outputs. */
#pragma once

#include "trainer/session/job_control.h"
#include "trainer/session/setup.h"

/* A failure has also ended the job. */
bool work_through_job(const struct options *options, struct setup *setup,
                      struct job_control *control, struct error *error);
