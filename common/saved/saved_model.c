#include "common/saved/saved_model.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/checkpoint/version_pin.h"
#include "common/data/features/feature_schema_json.h"
#include "common/data/features/inference.h"
#include "common/model/own_model.h"
#include "common/options/job_signature.h"

static bool read_facts(struct saved_model *saved, struct error *error)
{
    struct stat status;
    saved->is_checkpoint = stat(saved->path, &status) == 0 && S_ISDIR(status.st_mode);
    if (saved->is_checkpoint) {
        saved->pin = version_pin(saved->path);
        saved->is_pinned = saved->pin >= 0;
        TRY(checkpoint_open_model(&saved->checkpoint, saved->path, error));
        saved->facts.signature = saved->checkpoint.manifest.signature;
        saved->facts.features = saved->checkpoint.manifest.position.features;
    } else if (!safetensors_open(&saved->file, saved->path, error) ||
               !export_describe(saved->file.metadata, &saved->facts, error)) {
        return FAIL_WITHIN(error, "%s", saved->path);
    }
    return true;
}

static bool build_model(struct saved_model *saved, const char *features, struct error *error)
{
    const struct job *job = &saved->options.job;
    if (own_model_is_described(features)) {
        saved->own_model = features;
        model_init_empty(&saved->model, &job->model, &job->optimizer);
        return own_model_parse(&saved->model.schema, features, error);
    }
    TRY(features ? feature_schema_parse(&saved->features, features, error)
                 : infer_default_schema(&saved->features, &job->columns, error));
    return model_init(&saved->model, &job->model, &job->optimizer, &saved->features, error);
}

bool saved_model_open(struct saved_model *saved, const char *path, struct error *error)
{
    *saved = (struct saved_model){.path = path};
    if (!path) {
        return FAIL(error, STATUS_INVALID,
                    "--from is needed: a checkpoint folder or an exported file");
    }
    TRY(read_facts(saved, error));
    if (!signature_to_options(&saved->facts.signature, &saved->options, error) ||
        !build_model(saved, saved->facts.features, error)) {
        return FAIL_WITHIN(error, "the options in %s", path);
    }
    TRY(schema_copy(&saved->schema, &saved->model.schema, error));
    TRY(saved->options.job.cluster.mode != MODE_GEO || schema_share_for_geo(&saved->schema, error));
    if (saved->checkpoint.manifest.published) {
        schema_keep_weights_only(&saved->schema);
    }
    return true;
}

void saved_model_unpin(const struct saved_model *saved)
{
    if (saved->is_pinned) {
        flock(saved->pin, LOCK_UN);
    }
}

bool saved_model_check_runnable(const struct saved_model *saved, struct error *error)
{
    if (saved->own_model) {
        return FAIL(error, STATUS_INVALID,
                    "%s is of a program's own model, which only that program can run", saved->path);
    }
    return true;
}

void saved_model_close(struct saved_model *saved)
{
    if (saved->is_pinned) {
        close(saved->pin);
        saved->is_pinned = false;
    }
    safetensors_close(&saved->file);
    schema_close(&saved->schema);
    model_close(&saved->model);
    feature_schema_close(&saved->features);
    options_close(&saved->options);
}
