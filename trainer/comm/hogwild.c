#include "trainer/comm/hogwild.h"

#include "common/base/array.h"

/* ThreadSanitizer's runtime defines this; in any other build it is NULL. */
__attribute__((weak)) void AnnotateBenignRaceSized(const char *file, int line,
                                                   const volatile void *memory, size_t bytes,
                                                   const char *description);

float *hogwild_create(size_t count, struct error *error)
{
    float *weights = allocate(count, sizeof(float), error);
    if (weights && AnnotateBenignRaceSized) {
        AnnotateBenignRaceSized(__FILE__, __LINE__, weights, count * sizeof(float), "hogwild");
    }
    return weights;
}
