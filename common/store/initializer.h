/* Initial values. Each is a function of the job's seed, the table's or tensor's name and the
 * value's place, so it is the same on any server and an unknown row can be read without storing it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Uniform from center - radius to center + radius. */
struct initializer {
    float center;
    float radius;
};

/* Writes values first .. first + count - 1 of the sequence that `seed` names. */
void initializer_fill(struct initializer initializer, uint64_t seed, size_t first, float *values,
                      size_t count);
