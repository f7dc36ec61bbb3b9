#include "common/store/initializer.h"

#include "common/base/random.h"

void initializer_fill(struct initializer initializer, uint64_t seed, size_t first, float *values,
                      size_t count)
{
    if (initializer.radius == 0) {
        for (size_t i = 0; i < count; i++) {
            values[i] = initializer.center + 0.0F;
        }
        return;
    }
    for (size_t i = 0; i < count; i++) {
        float signed_unit = (float)(int32_t)(random_at(seed, first + i) >> 40) * 0x1p-23F - 1;
        values[i] = initializer.center + initializer.radius * signed_unit;
    }
}
