#include "common/store/optimizer.h"

#include <math.h>
#include <string.h>

#include "common/base/array.h"

static update_kernel *prepare_sgd(struct update *update, double lr, uint64_t count, bool sparse)
{
    (void)count;
    (void)sparse;
    update->rate = (float)lr;
    return simd->sgd;
}

static update_kernel *prepare_momentum(struct update *update, double lr, uint64_t count,
                                       bool sparse)
{
    prepare_sgd(update, lr, count, sparse);
    return simd->momentum;
}

static update_kernel *prepare_ftrl(struct update *update, double lr, uint64_t count, bool sparse)
{
    prepare_sgd(update, lr, count, sparse);
    return simd->ftrl;
}

static update_kernel *prepare_adagrad(struct update *update, double lr, uint64_t count, bool sparse)
{
    (void)count;
    (void)sparse;
    update->rate = (float)lr;
    update->epsilon = 1e-10F;
    return simd->adagrad;
}

static update_kernel *prepare_rowwise_adagrad(struct update *update, double lr, uint64_t count,
                                              bool sparse)
{
    prepare_adagrad(update, lr, count, sparse);
    return simd->rowwise_adagrad;
}

/* PyTorch's Adam adds epsilon after the second moment's bias correction, SparseAdam before it. */
static update_kernel *prepare_adam(struct update *update, double lr, uint64_t count, bool sparse)
{
    double first_correction = 1 - pow(ADAM_BETA1, (double)count);
    double root_correction = sqrt(1 - pow(ADAM_BETA2, (double)count));
    update->rate = (float)(lr / first_correction * (sparse ? root_correction : 1));
    update->root_scale = (float)(sparse ? 1 : 1 / root_correction);
    update->epsilon = 1e-8F;
    return simd->adam;
}

static const struct optimizer OPTIMIZERS[] = {
    {"sgd", 0, 0, 0.05, prepare_sgd},
    {"adagrad", 1, 0, 0.02, prepare_adagrad},
    {"rowwise-adagrad", 0, 1, 0.02, prepare_rowwise_adagrad},
    {"adam", 2, 0, 0.001, prepare_adam},
    {"momentum", 1, 0, 0.01, prepare_momentum},
    {"ftrl", 2, 0, 0.02, prepare_ftrl},
};

const struct optimizer *optimizer_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(OPTIMIZERS); i++) {
        if (strcmp(OPTIMIZERS[i].name, name) == 0) {
            return &OPTIMIZERS[i];
        }
    }
    return NULL;
}
