/* From a logit to a probability and a loss, in double precision and without overflow. */
#pragma once

#include <math.h>

struct logistic {
    double probability;
    double loss;
};

static inline struct logistic logistic(double logit, double label)
{
    double tail = exp(-fabs(logit));
    return (struct logistic){(logit >= 0 ? 1 : tail) / (1 + tail),
                             (logit > 0 ? logit : 0) - logit * label + log1p(tail)};
}
