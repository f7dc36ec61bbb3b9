/* The subcommands of `sounder`, one file each. */
#pragma once

#include "common/daemon/program.h"

extern const struct program COMMAND_RUN;
extern const struct program COMMAND_COMPARE;
extern const struct program COMMAND_GRID;
extern const struct program COMMAND_STATUS;
extern const struct program COMMAND_SYNTH;
extern const struct program COMMAND_EXPORT;
extern const struct program COMMAND_PREDICT;
extern const struct program COMMAND_EVALUATE;
extern const struct program COMMAND_SERVE;
extern const struct program COMMAND_LOOKUP;
extern const struct program COMMAND_INSPECT;
extern const struct program COMMAND_MODEL;

/* Takes the values out of the arguments, and runs COMMAND_LOOKUP with the rest. */
int command_lookup(char **arguments);

/* It takes words, not options. Returns the exit status. */
int command_checkpoint(char *const *arguments);
