/* How stale the gradients that a store has applied were. A gradient's staleness is the number of
 * updates between the pull that it used and its own application. Any thread may call. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    STALENESS_UNDAMPED = 2,  /* a lone thread that pulls one batch ahead stays within this */
    STALENESS_COUNTS = 8192, /* the last also counts all that are staler, so a median stops there */
};

/* A zeroed one is empty. */
struct staleness_histogram {
    atomic_uint_fast64_t counts[STALENESS_COUNTS];
    atomic_uint_fast64_t total;
    atomic_uint_fast64_t max;
};

struct staleness {
    uint64_t median;
    uint64_t max;
};

void staleness_add(struct staleness_histogram *histogram, uint64_t updates, uint64_t batches);
struct staleness staleness_read(const struct staleness_histogram *histogram);

/* What a gradient of that staleness leaves of the dense learning rate. With s gradients in flight,
 * the weights take s steps before any of them is seen, so each step must be about 1 / s as long. */
double staleness_damping(uint64_t updates);
