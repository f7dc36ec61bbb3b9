/* What the targets for sounder serve's request readers share: a model of each kind of input. */
#pragma once

#include <string.h>

#include "serving/server/inference.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argument_count, char ***arguments);

/* Under $FUZZ_FIXTURES. */
static const char *const MODEL_PATHS[] = {
    "serving/everything.safetensors", /* model-files/everything.yaml, after one step */
    "release-0.1.0/models/csv/model.safetensors",
    "release-0.1.0/models/ctr/model.safetensors",
    "release-0.1.0/models/libffm/model.safetensors",
    "release-0.1.0/models/libsvm/model.safetensors",
    "release-0.1.0/models/lr/model.safetensors",
    "release-0.1.0/models/slot/model.safetensors",
    "release-0.1.0/models/vw/model.safetensors",
};

static struct fuzzed_model {
    char path[PATH_MAX];
    struct live_model *live;
    const struct served_version *version;
    struct inference_workspace *workspace;
    struct id_counters *counters;
} models[COUNT_OF(MODEL_PATHS)];

static inline void require(bool condition, const struct error *error)
{
    if (!condition) {
        printf("%s\n", error->message);
        fflush(stdout);
        abort();
    }
}

/* A bad request is the client's fault, and never the server's. */
static inline void check_refusal(const struct error *error)
{
    require(error->status == STATUS_INVALID || error->status == STATUS_TOO_LARGE, error);
}

/* `write_seeds` adds requests for each model to the corpus. */
static inline void open_models(void (*write_seeds)(size_t model, const struct model_metadata *))
{
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        struct fuzzed_model *model = &models[i];
        struct model_metadata metadata = {0};
        struct error error;
        text_format(model->path, sizeof model->path, "%s/%s", getenv("FUZZ_FIXTURES"),
                    MODEL_PATHS[i]);
        require((model->live = live_model_create(model->path, &error)) &&
                    live_model_start(model->live, &error) &&
                    (model->workspace = inference_workspace_create(&error)) &&
                    (model->counters = id_counters_create(&error)),
                &error);
        model->version = live_model_acquire(model->live);
        require(model_metadata_list(model->version->model, &metadata, &error), &error);
        write_seeds(i, &metadata);
        model_metadata_close(&metadata);
    }
}

static inline void write_seed(size_t model, const char *kind, const void *bytes, size_t length)
{
    char path[64];
    text_format(path, sizeof path, "corpus/seed-%zu-%s", model, kind);
    write_input(path, bytes, length);
}

/* Text that the model takes for a BYTES input. */
static inline const char *seed_text(size_t model, const char *input)
{
    bool has_values = strcmp(input, "bag") == 0 || strstr(MODEL_PATHS[model], "/lib");
    return strcmp(input, "hour") == 0 ? "2024-05-01T10:00:00" : has_values ? "1:0.5" : "1";
}

/* Tries it on every model; most lack its inputs. True if one has scored it. */
static inline bool score_request(const struct inference_request *request,
                                 struct inference_reply *reply)
{
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        struct error error;
        if (inference_run(models[i].workspace, models[i].version, request, models[i].counters,
                          reply, &error)) {
            return true;
        }
        check_refusal(&error);
    }
    return false;
}
