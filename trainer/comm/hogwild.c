#include "trainer/comm/hogwild.h"

#include "common/base/array.h"

/* ThreadSanitizer's runtime defines this; in any other build it is NULL. */
__attribute__((weak)) void AnnotateBenignRaceSized(const char *file, int line,
                                                   const volatile void *memory, size_t bytes,
                                                   const char *description);

bool hogwild_init(struct hogwild *weights, size_t count, struct error *error)
{
    *weights = (struct hogwild){.values = allocate(count, sizeof(float), error)};
    if (weights->values && AnnotateBenignRaceSized) {
        AnnotateBenignRaceSized(__FILE__, __LINE__, weights->values, count * sizeof(float),
                                "hogwild");
    }
    return weights->values != NULL;
}
