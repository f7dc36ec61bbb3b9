#include "trainer/run/saved_model.h"

#include <string.h>
#include <sys/stat.h>

#include "common/checkpoint/export.h"
#include "common/checkpoint/safetensors.h"
#include "trainer/comm/geo.h"
#include "trainer/data/layout_text.h"
#include "trainer/data/survey.h"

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
    struct safetensors file;
    struct export_facts facts = {0};
    bool ok = safetensors_open(&file, saved->path, error) &&
              export_describe(file.metadata, &facts, error);
    safetensors_close(&file);
    *terms = facts.terms;
    *layout = facts.layout;
    saved->log_decay = facts.log_decay;
    return ok || FAIL_WITHIN(error, "%s", saved->path);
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
    if (!terms_to_options(&terms, &saved->options, error) ||
        !(layout ? layout_parse(&saved->layout, layout, error)
                 : survey_nothing(&saved->layout, &saved->options.job, error)) ||
        !model_init(&saved->model, &saved->options.job, &saved->layout, error)) {
        return FAIL_WITHIN(error, "the options in %s", path);
    }
    const struct schema *schema = &saved->model.schema;
    saved->schema = saved->options.job.mode == MODE_GEO ? geo_shared_schema(schema) : *schema;
    return true;
}

void saved_model_close(struct saved_model *saved)
{
    model_close(&saved->model);
    layout_close(&saved->layout);
    options_close(&saved->options);
}
