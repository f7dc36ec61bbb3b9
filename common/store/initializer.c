#include "common/store/initializer.h"

#include "common/simd/simd.h"

void initializer_fill(struct initializer initializer, uint64_t seed, size_t first, float *values,
                      size_t count)
{
    simd->fill_uniform(values, count, seed, first, initializer.center, initializer.radius);
}
