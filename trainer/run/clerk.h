/* What a trainer does beside training, outside sync mode. Every trainer's clerk brings it to rest
 * in a pause. Trainer 0's also logs the job's steps, calls the pauses and saves in them. */
#pragma once

#include "trainer/run/async.h"
#include "trainer/run/saver.h"

/* Trains this trainer's share, if `trains` is set, and returns once all trainers have finished
 * theirs. With a saver, *end is then where the job stands. */
bool clerk_see_through(const struct setup *setup, struct client *client, struct fate *fate,
                       struct saver *saver, struct progress *progress, bool trains,
                       struct position *end, struct error *error);
