#include "cli/grid_point.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/job_variant.h"
#include "cli/launcher.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/checkpoint/folder.h"
#include "common/options/value.h"
#include "common/settings/signature.h"
#include "trainer/session/setup.h"

enum {
    NAMED_VALUE_BYTES = 40,
    HASH_BYTES = sizeof "-12345678"
};

/* Such as "bsz512-epoch1-lr0.001-hidden64,32". Where a folder's name cannot spell out the values,
 * their hash keeps the points apart. */
static void name_point(struct grid_point *point, const struct grid_axes *axes)
{
    uint64_t hash = 0;
    bool is_spelt = true;
    for (size_t a = 0; a < axes->count; a++) {
        const struct grid_axis *axis = &axes->items[a];
        struct value_text value = value_format(axis->option, &point->options.job);
        const char *text = *value.text || !point->values[a] ? value.text : point->values[a];
        hash = hash_string(text, hash);
        is_spelt &= strlen(text) <= NAMED_VALUE_BYTES;
        text_append(point->name, sizeof point->name - HASH_BYTES, "%s%s%.*s", a ? "-" : "",
                    axis->abbreviation, NAMED_VALUE_BYTES, text);
    }
    is_spelt &= strlen(point->name) + 1 < sizeof point->name - HASH_BYTES;
    for (char *c = point->name; *c; c++) {
        if (!isalnum((unsigned char)*c) && !strchr("+-_.,", *c)) {
            *c = '_';
            is_spelt = false;
        }
    }
    if (!is_spelt) {
        text_append(point->name, sizeof point->name, "-%08x", (unsigned)hash);
    }
}

bool grid_point_init(struct grid_point *point, const struct options *options,
                     const char *grid_folder, const struct grid_axes *axes, size_t n,
                     struct error *error)
{
    *point = (struct grid_point){0};
    struct strings changes = {0};
    bool ok = true;
    for (size_t a = axes->count; ok && a-- > 0;) {
        const struct grid_axis *axis = &axes->items[a];
        if (axis->values.count > 0) {
            point->values[a] = axis->values.items[n % axis->values.count];
            n /= axis->values.count;
            ok = job_variant_change(&changes, axis->option->name, point->values[a], error);
        }
    }
    ok = ok && job_variant_load(&point->options, options, WITHOUT_OUTPUTS, &changes, error);
    strings_close(&changes);
    TRY(ok);
    name_point(point, axes);
    text_format(point->folder, sizeof point->folder, "%s/%s", grid_folder, point->name);
    return true;
}

void grid_point_close(struct grid_point *point)
{
    options_close(&point->options);
    json_decref(point->figures);
}

/* What the point's figures depend on. */
static json_t *signature_of(const struct grid_point *point, struct error *error)
{
    struct job job = point->options.job;
    job.cluster.trainer_id = 0;
    struct setup setup;
    json_t *object = NULL;
    if (setup_init(&setup, &job, assignment_first(&job.cluster), error)) {
        struct config_signature signature;
        setup_saved_signature(&setup, &signature);
        object = signature_to_json(&signature);
        json_object_set_new(object, "--test",
                            json_sprintf("hash %08x", (unsigned)setup.test.fingerprint));
        if (model_is_file(&job.model)) {
            json_object_set_new(object, "model file",
                                json_sprintf("hash %016" PRIx64, setup.model.fingerprint));
        }
        for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
            char flag[NAME_BYTES];
            text_format(flag, sizeof flag, "--%s", option->name);
            if (option_shapes_input(option)) {
                json_object_set_new(object, flag, json_string(value_format(option, &job).text));
            }
        }
    }
    setup_close(&setup);
    return object;
}

bool grid_point_resume(struct grid_point *point, struct error *error)
{
    struct path path = path_in(point->folder, "terms.json");
    if (access(path_in(point->folder, "curves.json").text, F_OK) != 0) {
        return true;
    }
    json_t *earlier = json_read_file(path.text, error);
    json_t *signature = earlier ? signature_of(point, error) : NULL;
    bool ok = signature != NULL;
    for (void *at = json_object_iter(signature); ok && at;
         at = json_object_iter_next(signature, at)) {
        const json_t *then = json_object_get(earlier, json_object_iter_key(at));
        if (then && !json_equal(then, json_object_iter_value(at))) {
            ok = FAIL(error, STATUS_REFUSED,
                      "%s was run with another %s; remove it, or give another --grid-dir",
                      point->folder, json_object_iter_key(at));
        }
    }
    json_decref(earlier);
    json_decref(signature);
    return ok &&
           (point->figures = json_read_file(path_in(point->folder, "curves.json").text, error));
}

static bool prepare(const struct grid_point *point, const char *tensorboard, struct strings *flags,
                    struct error *error)
{
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&point->options.job.cluster)};
    TRY(output_make_folder(point->folder, error));
    json_t *signature = signature_of(point, error);
    TRY(signature);
    TRY(json_write_file(signature, path_in(point->folder, "terms.json").text, &deadline, error));
    TRY(job_variant_write(&point->options, path_in(point->folder, "job.env").text, error));
    TRY(strings_format(flags, error, "--checkpoints=%s/checkpoints", point->folder));
    TRY(strings_format(flags, error, "--summary=%s/summary.json", point->folder));
    TRY(strings_format(flags, error, "--loss-log=%s/loss.tsv", point->folder));
    TRY(strings_format(flags, error, "--curves=%s/curves.json", point->folder));
    if (!options_given(&point->options, "keep-checkpoints")) {
        TRY(strings_format(flags, error, "--keep-checkpoints=1"));
    }
    return !tensorboard ||
           strings_format(flags, error, "--tensorboard=%s/%s", tensorboard, point->name);
}

int grid_point_run(struct grid_point *point, const char *tensorboard)
{
    const struct job *job = &point->options.job;
    struct path log = path_in(point->folder, "log");
    struct launch launch = {.options = &point->options,
                            .placement =
                                placement_local(job->cluster.pservers, job->cluster.trainers),
                            .saves = true,
                            .restarts = job->launch.max_restarts,
                            .log = log.text,
                            .quiet = true};
    struct error error;
    bool ready = prepare(point, tensorboard, &launch.flags, &error);
    int status = ready ? launch_job(&launch) : log_failure(&error);
    strings_close(&launch.flags);
    if (status == EXIT_DONE &&
        !(point->figures = json_read_file(path_in(point->folder, "curves.json").text, &error))) {
        status = log_failure(&error);
    }
    return status;
}
