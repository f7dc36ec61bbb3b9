#include "common/store/optimizer.h"

#include <math.h>
#include <string.h>

#include "common/base/array.h"

#define OPTIMIZER(text, function) .name = (text), .kernel_offset = offsetof(struct simd, function)

static const struct optimizer OPTIMIZERS[] = {
    {OPTIMIZER("sgd", sgd), .default_lr = 0.05},
    {OPTIMIZER("adagrad", adagrad), .default_lr = 0.02, .state_values = 1, .epsilon = 1e-10F},
    {OPTIMIZER("rowwise-adagrad", rowwise_adagrad), .default_lr = 0.02, .row_state_values = 1,
     .epsilon = 1e-10F},
    {OPTIMIZER("adam", adam), .default_lr = 0.001, .state_values = 2, .epsilon = 1e-8F,
     .corrects_bias = true},
    {OPTIMIZER("momentum", momentum), .default_lr = 0.01, .state_values = 1},
    {OPTIMIZER("ftrl", ftrl), .default_lr = 0.02, .state_values = 2},
};

/* PyTorch's Adam adds epsilon after the second moment's bias correction, SparseAdam before it. */
update_kernel *optimizer_prepare(const struct optimizer *optimizer, struct update *update,
                                 double lr, uint64_t count, bool sparse)
{
    update->rate = (float)lr;
    update->epsilon = optimizer->epsilon > 0 ? optimizer->epsilon : update->epsilon;
    if (optimizer->corrects_bias) {
        double first_correction = 1 - pow(ADAM_BETA1, (double)count);
        double root_correction = sqrt(1 - pow(ADAM_BETA2, (double)count));
        update->rate = (float)(lr / first_correction * (sparse ? root_correction : 1));
        update->root_scale = (float)(sparse ? 1 : 1 / root_correction);
    }
    return *(update_kernel *const *)(const void *)((const char *)simd + optimizer->kernel_offset);
}

const struct optimizer *optimizer_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(OPTIMIZERS); i++) {
        if (strcmp(OPTIMIZERS[i].name, name) == 0) {
            return &OPTIMIZERS[i];
        }
    }
    return NULL;
}
