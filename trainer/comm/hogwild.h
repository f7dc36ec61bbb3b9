/* The dense weights that a trainer's threads share without a lock.
 *
 * This is the one deliberate race in Sounder. The communicator overwrites the weights with newer
 * ones while training threads read them, so a batch may see some of each. Either is a weight that
 * the servers held a moment ago, and SGD tolerates the mix. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* For free(). */
float *hogwild_create(size_t count, struct error *error);
