/* --pipe-command: a child process that turns one file into text. A pid of 0 is none. */
#pragma once

#include <sys/types.h>

#include "common/base/clock.h"

/* The command reads *fd, and has the file's name as "$1". *fd is closed, and becomes its output. */
bool converter_start(pid_t *converter, const char *command, const char *name, int *fd,
                     struct error *error);

/* At the end of the output: waits for the exit, and fails unless that is a success. */
bool converter_finish(pid_t *converter, const struct deadline *deadline, struct error *error);

/* Ends it and its children, if it is still running. */
void converter_close(pid_t converter);
