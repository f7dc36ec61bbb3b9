/* What the libFuzzer targets share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/data/features/inference.h"
#include "common/model/model.h"
#include "common/options/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* The model of tests/fixtures/format-1, whose files seed the targets. */
static inline const struct schema *fixture_schema(void)
{
    static struct options options;
    static struct feature_schema features;
    static struct model model;
    struct error error;
    if (!model.settings &&
        (!options_load(&options, (char *[]){"--dim=2", "--hidden=3", NULL}, &error) ||
         !infer_default_schema(&features, &options.job.columns, &error) ||
         !model_init(&model, &options.job.model, &options.job.optimizer, &features, &error))) {
        abort();
    }
    return &model.schema;
}

/* Targets run in a scratch folder. */
static inline void write_input(const char *path, const uint8_t *bytes, size_t length)
{
    FILE *stream = fopen(path, "wb");
    if (!stream || fwrite(bytes, 1, length, stream) != length || fclose(stream) != 0) {
        abort();
    }
}
