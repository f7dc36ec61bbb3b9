#include "cli/evaluate_model.h"

#include "cli/scored_input.h"
#include "trainer/eval/evaluate.h"

bool evaluated_model_open(struct evaluated_model *model, const char *path, const struct job *job,
                          struct error *error)
{
    TRY(saved_model_open(&model->saved, path, error));
    TRY(saved_model_check_runnable(&model->saved, error));
    model->metrics.model = &model->saved.model;
    return scored_input_take_options(&model->saved.features, job, error);
}

void evaluated_model_close(struct evaluated_model *model)
{
    scorer_destroy(model->scorer);
    model_metrics_close(&model->metrics);
    unknown_ids_close(&model->unknown);
    free(model->outputs.items);
    saved_client_close(&model->client);
    if (model->saved.path) {
        saved_model_close(&model->saved);
    }
}

bool evaluated_model_start(struct evaluated_model *model, const struct data_files *files,
                           size_t threads, const struct deadline *deadline, struct error *error)
{
    struct saved_model *saved = &model->saved;
    TRY(scanner_try_files((struct scanner){files, &saved->features, deadline, FOR_TESTING,
                                           .tolerant = bad_lines_are_allowed(&model->bad_lines)},
                          error));
    TRY(saved_client_open(&model->client, saved, error));
    TRY(unknown_ids_init(&model->unknown, &saved->model, weights_known_keys(&model->client.weights),
                         error));
    model->unknown.stops_at_known = true;
    TRY(model_metrics_list_outputs(&saved->model, &model->outputs, error));
    model->scoring = (struct scoring){&saved->model, &model->outputs,   files,
                                      FOR_TESTING,   &model->bad_lines, .threads = threads};
    model->scorer = scorer_create(&model->scoring, &model->client.client, error);
    return model->scorer && scorer_start(model->scorer, deadline, error);
}

bool evaluated_model_next(struct evaluated_model *model, const struct batch **batch,
                          struct error *error)
{
    TRY(scorer_next(model->scorer, batch, error));
    if (!*batch) {
        return true;
    }
    unknown_ids_add_batch(&model->unknown, *batch);
    return model_metrics_add(&model->metrics, (*batch)->logits.items, *batch, error);
}

bool evaluated_model_conclude(struct evaluated_model *model, struct error *error)
{
    scored_input_warn(&model->unknown);
    model->metrics.bad_lines = model->bad_lines.count;
    return evaluate_conclude(&model->bad_lines.limit, "--test", &model->metrics, &model->quality,
                             error);
}
