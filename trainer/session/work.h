/* A trainer's part in a job, from the first read to the outputs. */
#pragma once

#include "trainer/session/fate.h"
#include "trainer/session/setup.h"

/* A failure has also ended the job. */
bool work_through_job(const struct options *options, struct setup *setup, struct fate *fate,
                      struct error *error);
