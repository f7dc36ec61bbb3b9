/* The optimizers, with PyTorch's formulas and default constants. */
#pragma once

#include "common/simd/simd.h"
#include "common/store/shard.h"

struct optimizer {
    const char *name;
    size_t state_values;     /* kept for each weight; they start at 0 */
    size_t row_state_values; /* likewise for each row; an optimizer with any is for rows only */
    double default_lr;
    size_t kernel_offset; /* in struct simd */
    float epsilon;        /* 0 if it has none of its own */
    bool corrects_bias;   /* as Adam does */
};

/* Fills in the constants for update number `count`, from 1, and returns the kernel. */
update_kernel *optimizer_prepare(const struct optimizer *optimizer, struct update *update,
                                 double lr, uint64_t count, bool sparse);

/* NULL if there is none of that name. */
const struct optimizer *optimizer_find(const char *name);

/* One optimizer step, ready to be applied to any number of rows. */
struct step {
    update_kernel *kernel;
    struct update update;
    double
        log_decay; /* every row, also one not in the batch or not yet stored, shrinks by e^this */
    struct range swept; /* these partitions' rows outside the batch get a gradient of 0 */
    uint32_t number;    /* of steps before this one, modulo 2^32 */
    bool loads;         /* it is no training, so every key is admitted */
};
