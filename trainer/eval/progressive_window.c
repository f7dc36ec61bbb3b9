#include "trainer/eval/progressive_window.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "trainer/eval/model_metrics.h"

struct progressive_window {
    pthread_mutex_t lock;
    size_t capacity;
    uint64_t added;
    enum metric lead;
    float values[]; /* three rings: of scores, labels and weights */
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
    const struct head *head = model_main_head(pass->model);
    if (!window || head->type == HEAD_RETRIEVAL || batch->examples == 0) {
        return;
    }
    const float *scores = pass_result(pass, head->result).values;
    size_t labels = batch->labels.count / batch->examples;
    float offset = (float)model_logit_offset(pass->model);
    float stands_for = (float)(1 / pass->model->features->negative_share);
    pthread_mutex_lock(&window->lock);
    window->lead = head_lead(head);
    for (size_t e = 0; e < batch->examples; e++) {
        float label = batch->labels.items[e * labels + head->label];
        if (isnan(label)) {
            continue;
        }
        float *own = window->values + window->added++ % window->capacity;
        own[0] = scores[e] + offset;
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
    *quality = (struct quality){.examples = count, .main.lead = window->lead};
    bool ok = window->lead == METRIC_AUC
                  ? metrics_add_binary(&metrics, window->values, 0, &batch, error)
                  : metrics_add_regression(&metrics, window->values, 0, &batch, error);
    pthread_mutex_unlock(&window->lock);
    ok = ok && metrics_figures(&metrics, quality->main.lead, &quality->main.figures, error);
    metrics_close(&metrics);
    return ok;
}
