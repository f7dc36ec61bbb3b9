/* What a trainer does beside training, outside sync mode. Every trainer's clerk brings it to rest
 * in a pause. Trainer 0's also logs the job's steps, calls the pauses, and evaluates and saves in
 * them. */
#pragma once

#include "trainer/eval/validator.h"
#include "trainer/loop/async.h"
#include "trainer/session/saver.h"

/* Trains this trainer's share, if `trains` is set, and returns once all trainers have finished
 * theirs. If it saves or evaluates, *end is then where the job stands. */
bool supervisor_run(const struct setup *setup, struct client *client, struct job_control *control,
                    struct saver *saver, struct validator *validator, struct training_log *log,
                    bool trains, struct position *end, struct error *error);
