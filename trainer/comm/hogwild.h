/* The dense weights that a trainer's threads share without a lock.
 *
 * This is the one deliberate race in Sounder. The communicator overwrites the weights with newer
 * ones while training threads read them, so a batch may see some of each. Either is a weight that
 * the servers held a moment ago, and SGD tolerates the mix. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

struct hogwild {
    float *values;                /* for free() */
    atomic_uint_fast64_t version; /* of the exchange that last wrote them */
};

bool hogwild_init(struct hogwild *weights, size_t count, struct error *error);
