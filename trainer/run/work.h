/* A trainer's part in a job, from the first read to the outputs. */
#pragma once

#include "trainer/run/setup.h"

/* `member` is NULL for a trainer that works alone. */
bool work_through_job(const struct setup *setup, struct member *member,
                      const struct patience *patience, struct error *error);
