#include "trainer/library/declaration.h"

#include <string.h>

#include "common/model/own_model.h"
#include "trainer/session/option_checks.h"

bool declaration_check_options(const struct options *options, struct error *error)
{
    static const char *const LACKING[] = {"early-stop",      "wait-for",        "min-auc",
                                          "min-calibration", "max-calibration", "min-trainers"};
    const struct job *job = &options->job;
    const struct cluster_settings *cluster = &job->cluster;
    if (job->help || job->version) {
        return FAIL(error, STATUS_INVALID, "libsounder prints nothing; see trainer --help");
    }
    for (size_t i = 0; i < COUNT_OF(LACKING); i++) {
        if (options_given(options, LACKING[i])) {
            return FAIL(error, STATUS_INVALID, "libsounder cannot honour --%s", LACKING[i]);
        }
    }
    if (cluster->mode != MODE_SYNC && cluster->slices != cluster->trainers) {
        return FAIL(error, STATUS_INVALID,
                    "libsounder has one thread and one slice for each trainer outside sync mode");
    }
    if (cluster->slices < cluster->trainers) {
        return FAIL(error, STATUS_INVALID, "libsounder needs a slice for every trainer");
    }
    if (job->optimizer.lr_schedule == SCHEDULE_PLATEAU) {
        return FAIL(error, STATUS_INVALID, "libsounder has no plateau schedule");
    }
    if (schedule_needs_total_steps(&job->optimizer) && job->training.steps == UNSET) {
        return FAIL(error, STATUS_INVALID, "libsounder needs --steps for this schedule");
    }
    return option_checks_place(cluster, error);
}

static bool copy_name(char *name, const struct sounder_spec *spec, struct error *error)
{
    if (!spec->name || strlen(spec->name) >= NAME_BYTES) {
        return FAIL(error, STATUS_INVALID, "a name is missing, or longer than %d bytes",
                    NAME_BYTES - 1);
    }
    text_format(name, NAME_BYTES, "%s", spec->name);
    return true;
}

/* In an export these would be two tensors of one name. */
static bool is_reserved(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return strcmp(name, "__metadata__") == 0 ||
           (suffix && (strcmp(suffix, ".ids") == 0 || strcmp(suffix, ".rows") == 0));
}

static bool add_parameters(struct schema *schema, struct specs tables, struct specs tensors,
                           struct error *error)
{
    if (tables.count < 1 || tables.count > TABLES_MAX || tensors.count > TENSORS_MAX) {
        return FAIL(error, STATUS_INVALID, "a model has 1 to %d tables, and up to %d tensors",
                    TABLES_MAX, TENSORS_MAX);
    }
    for (size_t i = 0; i < tables.count; i++) {
        const struct sounder_spec *spec = &tables.items[i];
        struct table_spec table = {.width = spec->columns,
                                   .initializer = {spec->center, spec->radius}};
        TRY(copy_name(table.name, spec, error));
        TRY(schema_add_table(schema, table, error));
    }
    for (size_t i = 0; i < tensors.count; i++) {
        const struct sounder_spec *spec = &tensors.items[i];
        struct tensor_spec tensor = {.rows = spec->rows,
                                     .columns = spec->columns,
                                     .initializer = {spec->center, spec->radius},
                                     .kind = spec->columns ? TENSOR_WEIGHT : TENSOR_BIAS};
        TRY(copy_name(tensor.name, spec, error));
        TRY(schema_add_tensor(schema, tensor, error));
        if (spec->rows == 0 || is_reserved(spec->name)) {
            return FAIL(error, STATUS_INVALID,
                        "the tensor %s has no rows, or a name that exports need", spec->name);
        }
    }
    return schema_check(schema, error);
}

bool declaration_set_up(struct setup *setup, const struct options *options, struct specs tables,
                        struct specs tensors, struct error *error)
{
    setup_init_own(setup, &options->job);
    setup->slices_given =
        options_given(options, "slices") || options->job.cluster.mode != MODE_SYNC;
    TRY(add_parameters(&setup->model.schema, tables, tensors, error));
    setup->own_model = own_model_format(&setup->model.schema, error);
    return setup->own_model != NULL;
}
