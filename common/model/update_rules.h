/* From a job's options to the rules that a store updates by. */
#pragma once

#include "common/settings/model.h"
#include "common/settings/optimizer.h"
#include "common/store/schema.h"

struct update_rule sparse_update_rule(const struct optimizer_settings *optimizer);

/* A schema with no tables or tensors yet. */
struct schema training_rules(const struct model_settings *settings,
                             const struct optimizer_settings *optimizer);
