/* The models that --model knows by name, as graphs over whatever columns the data has. */
#pragma once

#include "common/data/features/feature_schema.h"
#include "common/model/graph/graph.h"
#include "common/settings/model.h"

/* Returns the logits [examples, 1] of the model that the settings name. */
struct value built_in_describe(struct graph *graph, const struct model_settings *settings,
                               const struct feature_schema *features);
