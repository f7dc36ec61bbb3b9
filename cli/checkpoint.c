/* sounder checkpoint verify DIR, sounder checkpoint list DIR */
#include "common/checkpoint/checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/checkpoint/version_pin.h"
#include "common/options/help.h"

static const char USAGE[] =
    "Usage: sounder checkpoint verify DIR   check every byte of each checkpoint\n"
    "       sounder checkpoint list DIR     show each one's step, time, size, metrics and inputs\n";

static bool verify(const char *path, struct error *error)
{
    struct checkpoint checkpoint;
    TRY(checkpoint_open(&checkpoint, path, error));
    TRY(checkpoint_verify(&checkpoint, error));
    const struct manifest *manifest = &checkpoint.manifest;
    TRY(!manifest->published || !manifest->parent_id || manifest->layer_count > 0 ||
        checkpoint_visit_delta(&checkpoint, &(struct block_visitor){0}, error));
    printf("%s is whole\n", path);
    return true;
}

static bool list(const char *path, struct error *error)
{
    struct checkpoint checkpoint;
    TRY(checkpoint_open(&checkpoint, path, error));
    const struct manifest *manifest = &checkpoint.manifest;
    time_t time = (time_t)manifest->time;
    struct tm parts = {0};
    char date[32] = "";
    gmtime_r(&time, &parts);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", &parts);
    printf("%s: step=%" PRIu64 " examples=%" PRIu64 " time=%s bytes=%" PRIu64 " loss=%.4f", path,
           manifest->position.steps, manifest->position.examples, date, manifest->bytes,
           manifest->position.loss);
    if (manifest->layer_count > 0) {
        printf(" layers=%zu chain_bytes=%" PRIu64, manifest->layer_count + 1,
               manifest_chain_bytes(manifest));
    }
    if (manifest->position.source_id) {
        printf(" lifetime_steps=%" PRIu64,
               manifest->position.earlier_steps + manifest->position.steps);
    }
    if (manifest->test.examples > 0) {
        fputs(quality_describe_briefly(&manifest->test, "").text, stdout);
    }
    const struct evaluation *latest = &manifest->validation.latest;
    if (latest->quality.examples > 0 && latest->trained_examples == manifest->position.examples) {
        printf("%s%s", quality_describe_briefly(&latest->quality, "dev_").text,
               manifest->validation.best_id == manifest->id ? " best" : "");
    }
    fputs(manifest->final ? " final" : "", stdout);
    printf(" inputs=%s\n", manifest->inputs);
    return true;
}

/* By a running job, since the folder was listed. The newest always counts. */
static bool was_pruned(const struct strings *paths, size_t index)
{
    struct stat status;
    return index + 1 < paths->count && lstat(paths->items[index], &status) != 0 && errno == ENOENT;
}

int command_checkpoint(char *const *arguments)
{
    bool verifies = arguments[0] && strcmp(arguments[0], "verify") == 0;
    bool lists = arguments[0] && strcmp(arguments[0], "list") == 0;
    const char *last = arguments[0] ? arguments[arguments[1] != NULL] : "";
    if (strcmp(last, "--help") == 0 || (last == arguments[0] && strcmp(last, "-h") == 0)) {
        help_print("checkpoint", USAGE);
        return EXIT_DONE;
    }
    if (!(verifies || lists) || !arguments[1] || arguments[2]) {
        fputs(USAGE, stderr);
        return EXIT_FATAL;
    }
    struct strings paths = {0};
    struct error error;
    int status = EXIT_DONE;
    int pin = version_pin(arguments[1]);
    if (!checkpoint_paths(arguments[1], &paths, &error)) {
        status = log_failure(&error);
    } else if (paths.count == 0) {
        log_error("%s holds no checkpoint", arguments[1]);
        status = EXIT_RETRY;
    }
    for (size_t i = 0; i < paths.count; i++) {
        if (!(verifies ? verify : list)(paths.items[i], &error) && !was_pruned(&paths, i)) {
            log_error("%s", error.message);
            status = EXIT_RETRY;
        }
    }
    if (pin >= 0) {
        close(pin);
    }
    strings_close(&paths);
    return status;
}
