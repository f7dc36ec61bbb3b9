#include "trainer/eval/progressive_window.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

struct progressive_window {
    pthread_mutex_t lock;
    size_t capacity;
    uint64_t added;
    float values[]; /* three rings: of logits, labels and weights */
};

struct progressive_window *progressive_window_create(size_t examples, struct error *error)
{
    struct progressive_window *window =
        allocate(1, sizeof *window + 3 * examples * sizeof(float), error);
    if (window) {
        pthread_mutex_init(&window->lock, NULL);
        window->capacity = examples;
    }
    return window;
}

void progressive_window_destroy(struct progressive_window *window)
{
    free(window);
}

/* A sampled negative stands for those that were left out. */
void progressive_window_add(struct progressive_window *window, const struct pass *pass,
                            const struct batch *batch)
{
    if (!window) {
        return;
    }
    float offset = (float)model_logit_offset(pass->model);
    float stands_for = (float)(1 / pass->model->features->negative_share);
    pthread_mutex_lock(&window->lock);
    for (size_t e = 0; e < batch->examples; e++) {
        float *own = window->values + window->added++ % window->capacity;
        float label = batch->labels.items[e];
        own[0] = pass->logits[e] + offset;
        own[window->capacity] = label;
        own[2 * window->capacity] =
            (batch->weights.count ? batch->weights.items[e] : 1) * (label > 0 ? 1 : stands_for);
    }
    pthread_mutex_unlock(&window->lock);
}

bool progressive_window_quality(struct progressive_window *window, struct quality *quality,
                                struct error *error)
{
    struct metrics metrics = {0};
    pthread_mutex_lock(&window->lock);
    size_t count = MIN(window->added, window->capacity);
    struct batch batch = {.examples = count,
                          .labels = {window->values + window->capacity, count, 0},
                          .weights = {window->values + 2 * window->capacity, count, 0}};
    bool ok = metrics_add(&metrics, window->values, &batch, error);
    pthread_mutex_unlock(&window->lock);
    ok = ok && metrics_quality(&metrics, quality, error);
    metrics_close(&metrics);
    return ok;
}
