/* --pipe-command: a child process that turns one file into text. */
#pragma once

#include <sys/types.h>

#include "common/base/clock.h"

/* A zeroed one is not running. */
struct converter {
    pid_t pid;
};

/* The command reads *fd, and has the file's name as "$1". *fd is closed, and becomes its output. */
bool converter_start(struct converter *converter, const char *command, const char *name, int *fd,
                     struct error *error);

/* At the end of the output: waits for the exit, and fails unless that is a success. */
bool converter_finish(struct converter *converter, const struct deadline *deadline,
                      struct error *error);

/* Ends it and its children, if it is still running. */
void converter_close(struct converter *converter);
