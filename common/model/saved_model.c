#include "common/model/saved_model.h"

#include <string.h>
#include <sys/stat.h>

#include "common/checkpoint/export.h"
#include "common/data/features/layout_text.h"
#include "common/data/features/survey.h"
#include "common/model/own_model.h"

static bool read_terms(struct saved_model *saved, struct terms *terms, const char **layout,
                       struct error *error)
{
    struct stat status;
    saved->is_checkpoint = stat(saved->path, &status) == 0 && S_ISDIR(status.st_mode);
    if (saved->is_checkpoint) {
        bool ok = checkpoint_open_model(&saved->checkpoint, saved->path, error);
        *terms = saved->checkpoint.manifest.terms;
        *layout = saved->checkpoint.manifest.position.layout;
        return ok;
    }
    struct export_facts facts = {0};
    bool ok = safetensors_open(&saved->file, saved->path, error) &&
              export_describe(saved->file.metadata, &facts, error);
    *terms = facts.terms;
    *layout = facts.layout;
    saved->log_decay = facts.log_decay;
    return ok || FAIL_WITHIN(error, "%s", saved->path);
}

static bool build_model(struct saved_model *saved, const char *layout, struct error *error)
{
    const struct job *job = &saved->options.job;
    if (own_model_is_described(layout)) {
        saved->own_model = layout;
        model_init_empty(&saved->model, job);
        return own_model_parse(&saved->model.schema, layout, error);
    }
    return (layout ? layout_parse(&saved->layout, layout, error)
                   : survey_nothing(&saved->layout, job, error)) &&
           model_init(&saved->model, job, &saved->layout, error);
}

bool saved_model_open(struct saved_model *saved, const char *path, struct error *error)
{
    *saved = (struct saved_model){.path = path};
    if (!path) {
        return FAIL(error, STATUS_INVALID,
                    "--from is needed: a checkpoint folder or an exported file");
    }
    struct terms terms;
    const char *layout = NULL;
    if (!read_terms(saved, &terms, &layout, error)) {
        return false;
    }
    if (!terms_to_options(&terms, &saved->options, error) || !build_model(saved, layout, error)) {
        return FAIL_WITHIN(error, "the options in %s", path);
    }
    const struct schema *schema = &saved->model.schema;
    saved->schema = saved->options.job.mode == MODE_GEO ? geo_shared_schema(schema) : *schema;
    return true;
}

bool saved_model_check_runnable(const struct saved_model *saved, struct error *error)
{
    return !saved->own_model ||
           FAIL(error, STATUS_INVALID,
                "%s is of a program's own model, which only that program can run", saved->path);
}

void saved_model_close(struct saved_model *saved)
{
    safetensors_close(&saved->file);
    model_close(&saved->model);
    layout_close(&saved->layout);
    options_close(&saved->options);
}
