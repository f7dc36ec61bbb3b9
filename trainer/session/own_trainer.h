/* --trainer-command: a program of the user's own, built on libsounder, takes the trainer's place.
 */
#pragma once

#include "common/options/options.h"

/* Replaces this process with the command, which keeps its id and so its launcher's signals. The
 * options reach it as variables, which sounder_connect() reads. It returns only on failure. */
bool own_trainer_exec(const struct options *options, struct error *error);
