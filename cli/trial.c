#include "cli/trial.h"

#include <errno.h>
#include <string.h>

#include "common/base/json.h"

enum {
    BASELINE_VERSION = 1
};

const char *const TRIAL_NAMES[TRIALS] = {"local", "cluster"};

static bool read_losses(struct doubles *losses, const char *path, size_t group, struct error *error)
{
    FILE *stream = fopen(path, "re");
    if (!stream) {
        return FAIL(error, STATUS_FAILED, "cannot read %s: %s", path, strerror(errno));
    }
    bool ok = true;
    char line[128];
    for (size_t n = 0; ok && fgets(line, sizeof line, stream); n++) {
        double loss = strtod(line + strcspn(line, "\t"), NULL);
        if (n % group == 0) {
            ok = ARRAY_PUSH(losses, loss, error);
        } else {
            double *mean = &losses->items[losses->count - 1];
            *mean += (loss - *mean) / (double)(n % group + 1);
        }
    }
    fclose(stream);
    return ok;
}

bool trial_read(struct trial *trial, const char *loss_log, const char *summary, size_t group,
                struct error *error)
{
    json_t *results = json_read_file(summary, error);
    trial->test = quality_from_json(json_object_get(results, "test"));
    trial->figures = results;
    return results && read_losses(&trial->losses, loss_log, group, error);
}

void trial_close(struct trial *trial)
{
    free(trial->losses.items);
    json_decref(trial->figures);
}

static bool not_a_baseline(const char *path, struct error *error)
{
    return FAIL(error, STATUS_INVALID, "%s is not a version %d baseline of sounder compare", path,
                BASELINE_VERSION);
}

static bool read_trials(struct trial trials[TRIALS], const json_t *baseline, const char *path,
                        struct error *error)
{
    if (json_figure_at(baseline, "sounder_baseline") != BASELINE_VERSION) {
        return not_a_baseline(path, error);
    }
    for (size_t t = 0; t < TRIALS; t++) {
        const json_t *trial = json_object_get(baseline, TRIAL_NAMES[t]);
        const json_t *losses = json_object_get(trial, "losses");
        trials[t].test = quality_from_json(trial);
        /* There must be at least one. */
        for (size_t i = 0; i < MAX(json_array_size(losses), 1); i++) {
            const json_t *loss = json_array_get(losses, i);
            if (!json_is_number(loss)) {
                return not_a_baseline(path, error);
            }
            TRY(ARRAY_PUSH(&trials[t].losses, json_number_value(loss), error));
        }
    }
    return true;
}

bool baseline_read(struct trial trials[TRIALS], const char *path, struct error *error)
{
    json_t *baseline = json_read_file(path, error);
    bool ok = baseline && read_trials(trials, baseline, path, error);
    json_decref(baseline);
    return ok;
}

bool baseline_write(const struct trial trials[TRIALS], const char *path, struct error *error)
{
    static const struct deadline DEADLINE = {.timeout_ms = 10000};
    json_t *baseline = json_pack("{si}", "sounder_baseline", BASELINE_VERSION);
    for (size_t t = 0; t < TRIALS; t++) {
        json_t *losses = json_array();
        for (size_t i = 0; i < trials[t].losses.count; i++) {
            json_array_append_new(losses, json_real(trials[t].losses.items[i]));
        }
        const struct quality *test = &trials[t].test;
        json_t *trial = test->head_count > 0
                            ? quality_to_json(test)
                            : json_pack("{so}", "auc", json_figure(test->main.figures.auc));
        json_object_set_new(trial, "losses", losses);
        json_object_set_new(baseline, TRIAL_NAMES[t], trial);
    }
    return json_write_file(baseline, path, &DEADLINE, error);
}
