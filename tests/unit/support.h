/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "common/base/array.h"
#include "common/base/random.h"

static struct error error __attribute__((unused));

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call)                    \
    do {                                   \
        if (!(call)) {                     \
            fail_msg("%s", error.message); \
        }                                  \
    } while (0)

#define assert_fails_with(call, words)                             \
    do {                                                           \
        assert_false(call);                                        \
        if (!strstr(error.message, words)) {                       \
            fail_msg("\"%s\" lacks \"%s\"", error.message, words); \
        }                                                          \
    } while (0)

#define assert_near(actual, expected, tolerance)                                \
    do {                                                                        \
        if (!(fabs((double)(actual) - (double)(expected)) <= (tolerance))) {    \
            fail_msg("%.9g is not %.9g", (double)(actual), (double)(expected)); \
        }                                                                       \
    } while (0)

/* Uniform from -radius to radius. */
static inline void fill_random(struct random *random, float *values, size_t count, double radius)
{
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)(radius * (2 * random_unit(random) - 1));
    }
}
