/* The subcommands of `sounder`, one file each. */
#pragma once

#include "common/options/program.h"

extern const struct program COMMAND_RUN;
extern const struct program COMMAND_COMPARE;
extern const struct program COMMAND_SYNTH;
