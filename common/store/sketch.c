#include "common/store/sketch.h"

#include <sys/param.h>

/* Only the least of the counters rise, which keeps the others' keys from being overcounted. */
unsigned sketch_count(struct sketch *sketch, size_t bytes, uint64_t key)
{
    if (++sketch->sightings >= bytes / 2) {
        for (size_t i = 0; i < bytes; i++) {
            sketch->counters[i] /= 2;
        }
        sketch->sightings = 0;
    }
    uint8_t *line = sketch_line(sketch, bytes, key);
    uint8_t *own[] = {line + key % 64, line + key / 64 % 64, line + key / 4096 % 64};
    unsigned least = MIN(*own[0], MIN(*own[1], *own[2]));
    uint8_t count = (uint8_t)MIN(least + 1, UINT8_MAX);
    for (size_t i = 0; i < 3; i++) {
        *own[i] = MAX(*own[i], count);
    }
    return count;
}
