/* A trial scores the whole sample with one column shuffled; the first trial shuffles none. Each of
 * its batches is a task for any thread. Metrics do not depend on the order of their examples, and
 * the task that completes a trial frees them, so only a few trials hold memory at once. */
#include "trainer/eval/importance.h"

#include "common/base/json.h"
#include "common/base/pool.h"
#include "common/base/random.h"
#include "common/base/thread.h"
#include "common/data/dedup.h"
#include "trainer/eval/model_metrics.h"

struct trial {
    const struct column *column;
    struct moved_parts moved;
    pthread_mutex_t lock; /* guards the rest */
    struct model_metrics metrics;
    double scores[HEADS_MAX]; /* each head's lead figure, such that higher is better */
};

struct workspace {
    struct batch batch;
    struct dedup dedup;
};

struct trials {
    const struct importance_request *request;
    size_t batches; /* in each */
    uint32_t *donors;
    size_t count;
    struct trial *list;
    struct workspace *workspaces;
};

/* The caller holds its lock. */
static bool add_to_trial(struct trial *trial, const struct batch *batch, size_t all_examples,
                         struct error *error)
{
    TRY(model_metrics_add(&trial->metrics, batch->logits.items, batch, error));
    if (trial->metrics.examples < all_examples) {
        return true;
    }
    struct quality quality;
    TRY(model_metrics_quality(&trial->metrics, &quality, error));
    for (size_t h = 0; h < trial->metrics.model->heads.count; h++) {
        const struct head_quality *head = quality_head(&quality, h);
        double figure = figures_at(&head->figures, head->lead);
        trial->scores[h] = head->lead == METRIC_RMSE ? -figure : figure;
    }
    model_metrics_close(&trial->metrics);
    return true;
}

static bool run_task(void *context, size_t worker, size_t task, struct error *error)
{
    const struct trials *trials = context;
    const struct importance_request *request = trials->request;
    struct trial *trial = &trials->list[task / trials->batches];
    struct workspace *own = &trials->workspaces[worker];
    size_t examples = request->sample->examples.examples;
    size_t first = task % trials->batches * EVALUATION_BATCH;
    TRY(example_sample_mix(request->sample, &trial->moved, trials->donors, first,
                           MIN(examples - first, EVALUATION_BATCH), &own->batch, error));
    TRY(dedup_batch(&own->dedup, &own->batch, error));
    TRY(scorer_score(request->scorer, worker, &own->batch, error));
    if (worker == 0) {
        request->note_progress(request->context,
                               (double)task / (double)(trials->count * trials->batches));
    }
    pthread_mutex_lock(&trial->lock);
    bool ok = add_to_trial(trial, &own->batch, examples, error);
    pthread_mutex_unlock(&trial->lock);
    return ok;
}

static struct trial *add_trial(struct trials *trials, const struct column *column)
{
    struct trial *trial = &trials->list[trials->count++];
    trial->column = column;
    trial->metrics.model = trials->request->model;
    pthread_mutex_init(&trial->lock, NULL);
    return trial;
}

static bool run_trials(struct trials *trials, size_t threads, struct error *error)
{
    const struct example_sample *sample = trials->request->sample;
    const struct feature_schema *features = sample->features;
    random_permutation(&(struct random){.seed = hash_mix(~sample->seed)}, trials->donors,
                       (uint32_t)sample->examples.examples);
    add_trial(trials, NULL);
    for (size_t c = 0; c < features->columns.count; c++) {
        const struct column *column = &features->columns.items[c];
        TRY(!column_is_feature(column) ||
            moved_parts_init(&add_trial(trials, column)->moved, sample, c, error));
    }
    struct pool *pool = pool_create(threads, error);
    bool ok = pool && pool_run(pool, run_task, trials, trials->count * trials->batches, error);
    pool_destroy(pool);
    return ok;
}

/* From each column to its loss, the greatest first. */
static json_t *head_json(const struct trials *trials, size_t h)
{
    const struct trial *order[COLUMNS_MAX + 1];
    for (size_t i = 1; i < trials->count; i++) {
        order[i] = &trials->list[i];
        for (size_t j = i; j > 1 && order[j]->scores[h] < order[j - 1]->scores[h]; j--) {
            SWAP(const struct trial *, order[j], order[j - 1]);
        }
    }
    json_t *losses = json_object();
    for (size_t i = 1; i < trials->count; i++) {
        json_object_set_new(losses, order[i]->column->name,
                            json_figure(trials->list[0].scores[h] - order[i]->scores[h]));
    }
    return losses;
}

static void add_to_summary(const struct trials *trials, json_t *summary)
{
    const struct model *model = trials->request->model;
    const struct head *main = model_main_head(model);
    json_object_set_new(summary, "importance",
                        head_json(trials, (size_t)(main - model->heads.items)));
    json_object_set_new(summary, "importance_metric", json_string(metric_key(head_lead(main))));
    json_object_set_new(summary, "importance_examples",
                        json_integer((json_int_t)trials->request->sample->examples.examples));
    if (model->heads.count > 1) {
        json_t *heads = json_object();
        for (size_t h = 0; h < model->heads.count; h++) {
            json_object_set_new(heads, model->heads.items[h].name, head_json(trials, h));
        }
        json_object_set_new(summary, "head_importance", heads);
    }
}

bool importance_measure(const struct importance_request *request, json_t *summary,
                        struct error *error)
{
    size_t examples = request->sample->examples.examples;
    size_t threads = MAX(request->threads, 1);
    struct trials trials = {
        request, (examples + EVALUATION_BATCH - 1) / EVALUATION_BATCH,
        .donors = allocate(examples, sizeof(uint32_t), error),
        .list = allocate(request->sample->features->columns.count + 1, sizeof(struct trial), error),
        .workspaces = allocate(threads, sizeof(struct workspace), error)};
    bool ok =
        trials.donors && trials.list && trials.workspaces && run_trials(&trials, threads, error);
    if (ok) {
        add_to_summary(&trials, summary);
    }
    for (size_t i = 0; i < trials.count; i++) {
        moved_parts_close(&trials.list[i].moved);
        model_metrics_close(&trials.list[i].metrics);
        pthread_mutex_destroy(&trials.list[i].lock);
    }
    for (size_t i = 0; trials.workspaces && i < threads; i++) {
        batch_close(&trials.workspaces[i].batch);
        dedup_close(&trials.workspaces[i].dedup);
    }
    free(trials.donors);
    free(trials.list);
    free(trials.workspaces);
    return ok;
}
