#include "cli/grid_point.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/launcher.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/checkpoint/folder.h"
#include "common/options/print.h"
#include "common/options/value.h"
#include "common/settings/signature.h"
#include "trainer/session/setup.h"

const struct grid_axis GRID_AXIS[GRID_AXES] = {
    {"grid-bsz", "batch-size", "bsz"}, {"grid-epoch", "epochs", "epoch"}, {"grid-lr", "lr", "lr"}};

static bool load_options(struct grid_point *point, struct strings *flags,
                         const char *const values[GRID_AXES], struct error *error)
{
    /* These are the grid's, or the outputs of the job that it is made from. */
    static char *const UNSET_FLAGS[] = {
        "--grid-bsz=",    "--grid-epoch=",  "--grid-lr=",        "--grid-dir=",     "--config=",
        "--checkpoints=", "--summary=",     "--loss-log=",       "--log-dir=",      "--report=",
        "--curves=",      "--tensorboard=", "--bad-lines-file=", "--keep-serving=", "--export="};
    TRY(strings_extend(flags, UNSET_FLAGS, COUNT_OF(UNSET_FLAGS), error));
    for (size_t a = 0; a < GRID_AXES; a++) {
        if (values[a]) {
            TRY(strings_format(flags, error, "--%s=%s", GRID_AXIS[a].option, values[a]));
        }
    }
    TRY(ARRAY_PUSH(flags, NULL, error));
    return options_load(&point->options, flags->items, error);
}

bool grid_point_init(struct grid_point *point, const struct options *options,
                     const char *grid_folder, const char *const values[GRID_AXES],
                     struct error *error)
{
    *point = (struct grid_point){0};
    struct strings flags = {0};
    bool ok =
        options_list_flags(options, &flags, error) && load_options(point, &flags, values, error);
    strings_close(&flags);
    for (size_t a = 0; ok && a < GRID_AXES; a++) {
        struct value_text value =
            value_format(option_named(GRID_AXIS[a].option), &point->options.job);
        text_append(point->name, sizeof point->name, "%s%s%s", a ? "-" : "",
                    GRID_AXIS[a].abbreviation, value.text);
    }
    text_format(point->folder, sizeof point->folder, "%s/%s", grid_folder, point->name);
    return ok;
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

static bool write_job_file(const struct grid_point *point, const struct deadline *deadline,
                           struct error *error)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    for (size_t i = 0; stream && i < OPTION_COUNT; i++) {
        if (!OPTIONS[i].flag_only && options_given(&point->options, OPTIONS[i].name)) {
            print_assignment(stream, &OPTIONS[i], point->options.settings[i].text);
            fputc('\n', stream);
        }
    }
    bool ok = stream && fclose(stream) == 0
                  ? output_replace(path_in(point->folder, "job.env").text,
                                   (struct span){text, length}, deadline, error)
                  : FAIL(error, STATUS_FAILED, "out of memory");
    free(text);
    return ok;
}

static bool prepare(const struct grid_point *point, const char *tensorboard, struct strings *flags,
                    struct error *error)
{
    struct deadline deadline = {.timeout_ms = cluster_timeout_ms(&point->options.job.cluster)};
    TRY(output_make_folder(point->folder, error));
    json_t *signature = signature_of(point, error);
    TRY(signature);
    TRY(json_write_file(signature, path_in(point->folder, "terms.json").text, &deadline, error));
    TRY(write_job_file(point, &deadline, error));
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
