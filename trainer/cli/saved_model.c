#include "trainer/cli/saved_model.h"

#include <sys/stat.h>

#include "common/checkpoint/export.h"
#include "trainer/client/local.h"
#include "trainer/comm/geo.h"
#include "trainer/run/init_params.h"

static bool read_terms(struct saved_model *saved, struct terms *terms, struct error *error)
{
    struct stat status;
    saved->is_checkpoint = stat(saved->path, &status) == 0 && S_ISDIR(status.st_mode);
    if (saved->is_checkpoint) {
        bool found = false;
        bool ok = checkpoint_open_newest(&saved->checkpoint, saved->path, &found, error) &&
                  (found || FAIL(error, STATUS_INVALID, "%s holds no checkpoint", saved->path));
        *terms = saved->checkpoint.manifest.terms;
        return ok;
    }
    struct safetensors file;
    struct export_facts facts = {0};
    bool ok = safetensors_open(&file, saved->path, error) &&
              export_describe(file.metadata, &facts, error);
    safetensors_close(&file);
    *terms = facts.terms;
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
    if (!read_terms(saved, &terms, error)) {
        return false;
    }
    if (!terms_to_options(&terms, &saved->options, error) ||
        !model_init(&saved->model, &saved->options.job, error)) {
        return FAIL_WITHIN(error, "the options in %s", path);
    }
    const struct schema *schema = &saved->model.schema;
    saved->schema = saved->options.job.mode == MODE_GEO ? geo_shared_schema(schema) : *schema;
    return true;
}

void saved_model_close(struct saved_model *saved)
{
    model_close(&saved->model);
    options_close(&saved->options);
}

static bool load_export(const struct saved_model *saved, struct store *store, struct error *error)
{
    for (size_t t = 0; t < store->schema.table_count; t++) {
        sparse_table_set_log_decay(store->tables[t], saved->log_decay);
    }
    struct local local = local_borrow(store);
    struct init_params params;
    bool ok = init_params_open(&params, saved->path, &store->schema, error) &&
              init_params_check_whole(&params, &store->schema, error) &&
              init_params_load(&params, &store->schema, &local.client, error);
    init_params_close(&params);
    return ok;
}

struct store *saved_model_load(const struct saved_model *saved, struct error *error)
{
    /* An export has no optimizer state, so its rows need no room for any. */
    struct schema schema = saved->schema;
    if (!saved->is_checkpoint) {
        schema.sparse_rule.optimizer = optimizer_find("sgd");
    }
    struct store *store = store_create(&schema, (struct shard){0, 1}, NULL, error);
    if (store && !(saved->is_checkpoint ? checkpoint_restore(&saved->checkpoint, store, error)
                                        : load_export(saved, store, error))) {
        store_destroy(store);
        return NULL;
    }
    return store;
}
