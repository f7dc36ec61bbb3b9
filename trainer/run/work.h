/* A trainer's part in a job, from the first read to the outputs. */
#pragma once

#include "trainer/run/fate.h"
#include "trainer/run/setup.h"

bool work_through_job(const struct setup *setup, struct fate *fate, struct error *error);
