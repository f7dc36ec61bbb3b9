/* Rounding to bfloat16, to even. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "common/base/mix.h"

/* The upper half is the result. A NaN stays one. */
static inline ANYWHERE uint32_t rounded_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bool is_nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
    return is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
}
