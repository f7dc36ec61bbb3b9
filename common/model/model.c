#include "common/model/model.h"

#include <string.h>

#include "common/model/built_in.h"
#include "common/model/graph/operations.h"
#include "common/model/graph/plan.h"
#include "common/model/update_rules.h"

void model_init_empty(struct model *model, const struct model_settings *settings,
                      const struct optimizer_settings *optimizer)
{
    *model = (struct model){.settings = settings,
                            .optimizer = optimizer,
                            .schema = training_rules(settings, optimizer)};
}

bool model_init_built_in(struct model *model, const struct model_settings *settings,
                         const struct optimizer_settings *optimizer,
                         const struct feature_schema *features, struct error *error)
{
    model_init_empty(model, settings, optimizer);
    model->features = features;
    if (features->inputs.model || features->groups_apart != (strcmp(settings->name, "ctr") == 0)) {
        return FAIL(error, STATUS_INVALID, "its columns were laid out for another model than %s",
                    settings->name);
    }
    TRY(graph_init(&model->graph, &model->schema, error));
    struct value logits = built_in_describe(&model->graph, settings, features);
    struct head head = {
        .name = "probability", .type = HEAD_BINARY, .result = op_result(&model->graph, logits)};
    op_binary_loss(&model->graph, logits, 0, 1);
    TRY(ARRAY_PUSH(&model->heads, head, error));
    TRY(graph_plan(&model->graph, error));
    return schema_check(&model->schema, error);
}

void model_close(struct model *model)
{
    graph_close(&model->graph);
    schema_close(&model->schema);
    free(model->heads.items);
    free(model->layers.items);
    strings_close(&model->table_sources);
    model->heads = (struct heads){0};
    model->layers = (struct named_values){0};
}

const struct head *model_first_binary_head(const struct model *model)
{
    for (size_t h = 0; h < model->heads.count; h++) {
        if (model->heads.items[h].type == HEAD_BINARY) {
            return &model->heads.items[h];
        }
    }
    return NULL;
}

void model_place_schedule(struct model *model, uint64_t first_step, uint64_t steps)
{
    const struct optimizer_settings *optimizer = model->optimizer;
    struct schedule *schedule = &model->schema.schedule;
    schedule->total_steps = steps;
    schedule->first_step = first_step;
    schedule->warmup_steps = (uint64_t)((double)steps * optimizer->warmup_proportion);
    schedule->shape = optimizer->lr_schedule == SCHEDULE_LINEAR ? SHAPE_LINEAR : SHAPE_FLAT;
    if (optimizer->lr_schedule == SCHEDULE_COSINE) {
        schedule->shape = SHAPE_COSINE;
    }
}
