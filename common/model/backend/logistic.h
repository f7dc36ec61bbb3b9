/* From a logit to a probability and a loss, in double precision and without overflow. */
#pragma once

#include "common/base/mix.h"

#include <math.h>

struct logistic {
    double probability;
    double loss;
};

static inline ANYWHERE struct logistic logistic(double logit, double label)
{
    double tail = exp(-fabs(logit));
    struct logistic outcome = {(logit >= 0 ? 1 : tail) / (1 + tail),
                               (logit > 0 ? logit : 0) - logit * label + log1p(tail)};
    return outcome;
}
