/* Each header here has the options of one part of a job as typed values, so that a module can be
 * handed only its own. common/options fills them in, and its table.c says what each one means. An
 * `int` holds the enum of its name, whose values are in the order of the option's choices. */
#pragma once

#include <string.h>

#include "common/base/array.h"
#include "common/base/limits.h"

/* An optional whole number that was not given. */
#define UNSET UINT64_MAX
