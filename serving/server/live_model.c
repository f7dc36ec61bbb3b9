/* Only the one thread that is loading changes `current`, so it reads that without the lock. It
 * applies the next delta while there is one whose parent is the version in hand. Otherwise the
 * history has changed, or a delta is damaged or gone, and it loads the newest base that lies
 * beyond.
 *
 * An update makes way for requests, unless the model has fallen behind. A thread cannot raise its
 * priority again, so the follower keeps its own, and starts a thread for each update that yields.
 */
#include "serving/server/live_model.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/base/watch.h"
#include "serving/pacing.h"
#include "serving/weights_update.h"

enum {
    POLL_MS = 50,
    RETRY_MS = 5000, /* for a version that could not be read */
    SLOW_UPDATE_MS = 1500,
    UPDATE_REST_MS = 550, /* that one update may spend making way for requests */
    HURRY_MS = 10000,     /* after a slow update, those that follow do not yield for so long */
};

/* Tells one version from another of its number, without reading it. */
struct version_stamp {
    uint64_t number; /* 0 if there is none */
    uint64_t inode;
    int64_t modified_ns;
};

struct live_model {
    const char *path;
    struct thread thread;
    struct monitor monitor; /* guards `current`, every version's `users`, and the next two */
    struct live_status status;
    bool stops;
    struct served_version *current;

    struct served_model *model; /* the current version's */
    uint64_t id;                /* likewise, from its manifest */
    struct version_stamp tried; /* the newest version, when it last looked */
    uint64_t retry_ms;
    uint64_t hurry_until_ms;
    char fault[ERROR_MESSAGE_BYTES]; /* the last that was logged */
};

struct live_model *live_model_create(const char *path, struct error *error)
{
    struct live_model *live = allocate(1, sizeof *live, error);
    if (live) {
        *live = (struct live_model){path, .monitor = MONITOR_INIT};
    }
    return live;
}

const struct served_version *live_model_acquire(struct live_model *live)
{
    monitor_enter(&live->monitor);
    struct served_version *version = live->current;
    if (version) {
        version->users++;
    }
    monitor_leave(&live->monitor);
    return version;
}

void live_model_release(struct live_model *live, const struct served_version *version)
{
    monitor_enter(&live->monitor);
    if (--((struct served_version *)version)->users == 0 && version != live->current) {
        monitor_notify_and_leave(&live->monitor);
    } else {
        monitor_leave(&live->monitor);
    }
}

struct live_status live_model_status(struct live_model *live)
{
    monitor_enter(&live->monitor);
    struct live_status status = live->status;
    monitor_leave(&live->monitor);
    return status;
}

static void served_model_destroy(struct served_model *model)
{
    if (model) {
        free(model->outputs.items);
        saved_model_close(&model->saved);
        free(model);
    }
}

/* Takes over `next`, and returns the version before it once nobody uses that. */
static struct served_version *swap_version(struct live_model *live, struct served_version *next)
{
    monitor_enter(&live->monitor);
    SWAP(struct served_version *, next, live->current);
    while (next && next->users > 0) {
        monitor_wait(&live->monitor);
    }
    monitor_leave(&live->monitor);
    return next;
}

static bool merge_overlays(struct live_model *live, struct error *error)
{
    const struct served_version *current = live->current;
    if (!current || !current->weights.overlays) {
        return true;
    }
    TRY(weights_merge(&current->weights, error));
    struct served_version *merged = allocate(1, sizeof *merged, error);
    TRY(merged);
    *merged = (struct served_version){current->model, current->weights, current->number,
                                      current->step, .time = current->time};
    merged->weights.overlays = NULL;
    struct served_version *former = swap_version(live, merged);
    weights_free_overlays(&former->weights);
    free(former);
    return true;
}

/* Frees a version's weights, but for the tables if `kept` has them too. */
static void drop_version(struct served_version *version, const struct served_version *kept)
{
    if (version && kept && version->weights.tables &&
        version->weights.tables == kept->weights.tables) {
        weights_abandon(&version->weights);
    } else if (version) {
        weights_close(&version->weights);
    }
    free(version);
}

static void describe(struct served_version *version, const struct manifest *manifest)
{
    version->number = manifest->published ? manifest->number : manifest->position.steps;
    version->step = manifest->position.steps;
    version->time = manifest->time;
}

static void count(struct live_model *live, uint64_t *counter)
{
    monitor_enter(&live->monitor);
    ++*counter;
    monitor_leave(&live->monitor);
}

static bool apply_delta(struct live_model *live, const struct checkpoint *version,
                        struct error *error)
{
    struct served_version *next = allocate(1, sizeof *next, error);
    TRY(next);
    if (!weights_read_delta(&next->weights, &live->current->weights, version, error)) {
        drop_version(next, live->current);
        return false;
    }
    next->model = live->model;
    describe(next, &version->manifest);
    live->id = version->manifest.id;
    count(live, &live->status.deltas);
    drop_version(swap_version(live, next), next);
    log_info("serving version %" PRIu64 ", of step %" PRIu64, next->number, next->step);
    return merge_overlays(live, error);
}

static bool read_model(struct live_model *live, const char *path, struct served_model *model,
                       struct served_version *version, struct error *error)
{
    struct saved_model *saved = &model->saved;
    TRY(saved_model_open(saved, path, error));
    TRY(saved_model_check_runnable(saved, error));
    TRY(outputs_choose(&model->outputs, &saved->model, &saved->features.inputs,
                       &(struct strings){0}, error));
    saved->path = live->path;
    saved->features.quoting = QUOTING_STANDARD; /* no request may change how another is read */
    model->serial = live->model ? live->model->serial + 1 : 1;
    version->model = model;
    describe(version, &saved->checkpoint.manifest);
    struct stat status;
    if (!saved->is_checkpoint && fstat(saved->file.fd, &status) == 0) {
        version->number = version->step = saved->facts.steps;
        version->time = (uint64_t)status.st_mtime;
    }
    return live->current && weights_can_become(&live->current->weights, saved)
               ? weights_read_difference(&version->weights, &live->current->weights, saved, error)
               : weights_load(&version->weights, saved, error);
}

static bool load(struct live_model *live, const char *path, struct error *error)
{
    double start_s = clock_seconds();
    struct served_model *model = allocate(1, sizeof *model, error);
    struct served_version *version = allocate(1, sizeof *version, error);
    if (!model || !version || !read_model(live, path, model, version, error)) {
        drop_version(version, live->current);
        served_model_destroy(model);
        return false;
    }
    live->id = model->saved.checkpoint.manifest.id;
    count(live, &live->status.loads);
    drop_version(swap_version(live, version), version);
    served_model_destroy(live->model);
    live->model = model;
    log_info("serving version %" PRIu64 ", of step %" PRIu64 ", loaded in %.2f s", version->number,
             version->step, clock_seconds() - start_s);
    return merge_overlays(live, error);
}

static struct path version_path(const struct live_model *live, uint64_t number)
{
    return checkpoint_path(live->path, VERSION_PREFIX, number);
}

static bool should_stop(struct live_model *live)
{
    monitor_enter(&live->monitor);
    bool stops = live->stops;
    monitor_leave(&live->monitor);
    return stops;
}

/* Whether the newest version is made of the one in hand and deltas after it. */
static bool builds_on_current(const struct live_model *live, const struct manifest *newest)
{
    bool builds = false;
    for (size_t age = 0; age <= newest->layer_count; age++) {
        builds |= manifest_layer(newest, age).id == live->id;
    }
    return builds;
}

static bool catch_up(struct live_model *live, uint64_t newest_number, struct error *error)
{
    struct checkpoint version;
    uint64_t first_id = live->id;
    TRY(merge_overlays(live, error));
    if (!live->current) {
        TRY(load(live, live->path, error)); /* the newest that is whole */
    }
    struct error fault = {0};
    while (live->current->number < newest_number && !should_stop(live) &&
           checkpoint_open(&version, version_path(live, live->current->number + 1).text, &fault) &&
           version.manifest.parent_id == live->id && apply_delta(live, &version, &fault)) {
    }
    if (should_stop(live)) {
        return true;
    }
    /* The job may have gone further meanwhile, and pruned the version that was the newest. */
    if (live->id != first_id && live->current->number >= newest_number) {
        return merge_overlays(live, error);
    }
    struct path newest = version_path(live, newest_number);
    TRY(checkpoint_open(&version, newest.text, error));
    if (version.manifest.id == live->id) {
        return merge_overlays(live, error);
    }
    if (builds_on_current(live, &version.manifest) && fault.status != STATUS_OK) {
        *error = fault;
        return false;
    }
    TRY(merge_overlays(live, error));
    return load(live, newest.text, error);
}

struct attempt {
    struct live_model *live;
    uint64_t newest_number;
    struct error *error;
    bool ok;
};

static void catch_up_yielding(void *context)
{
    struct attempt *attempt = context;
    thread_yield_to_others();
    pacing_begin(UPDATE_REST_MS / 1000.0);
    attempt->ok = catch_up(attempt->live, attempt->newest_number, attempt->error);
}

static bool catch_up_in_time(struct live_model *live, uint64_t newest_number, struct error *error)
{
    uint64_t start_ms = clock_ms();
    bool is_serving = live->current != NULL;
    bool yields = is_serving && newest_number <= live->current->number + 1 &&
                  start_ms >= live->hurry_until_ms;
    struct attempt attempt = {live, newest_number, error, false};
    struct thread thread;
    if (yields && thread_start(&thread, "update", catch_up_yielding, &attempt, error)) {
        thread_join(&thread);
    } else {
        attempt.ok = catch_up(live, newest_number, error);
    }
    if (is_serving && clock_ms() >= start_ms + SLOW_UPDATE_MS) {
        live->hurry_until_ms = clock_ms() + HURRY_MS;
    }
    malloc_trim(0); /* it locks the scoring threads' heaps, so it must not yield to them */
    return attempt.ok;
}

static struct version_stamp look(const struct live_model *live)
{
    struct version_stamp stamp = {0};
    struct keys numbers = {0};
    struct stat status;
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, live->path);
    if (checkpoint_numbers(live->path, VERSION_PREFIX, &numbers, &(struct error){0}) &&
        numbers.count > 0) {
        stamp.number = numbers.items[numbers.count - 1];
        if (stat(version_path(live, stamp.number).text, &status) == 0) {
            stamp.inode = status.st_ino;
            stamp.modified_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
        }
    }
    watch_end(&watch);
    free(numbers.items);
    return stamp;
}

/* A fault is logged, and counted, once. */
static void update(struct live_model *live)
{
    struct version_stamp newest = look(live);
    bool is_new = memcmp(&newest, &live->tried, sizeof newest) != 0;
    if (newest.number == 0 || (!is_new && !(live->retry_ms && clock_ms() >= live->retry_ms))) {
        return;
    }
    struct error error;
    bool ok = catch_up_in_time(live, newest.number, &error);
    bool is_news = !ok && strcmp(live->fault, error.message) != 0 && !should_stop(live);
    live->tried = newest;
    live->retry_ms = ok ? 0 : clock_ms() + RETRY_MS;
    text_format(live->fault, sizeof live->fault, "%s", ok ? "" : error.message);
    if (is_news && live->current) {
        log_warning("version %" PRIu64 " goes on being served: %s", live->current->number,
                    error.message);
    } else if (is_news) {
        log_warning("there is no model to serve yet: %s", error.message);
    }
    monitor_enter(&live->monitor);
    live->status.newest_number = newest.number;
    live->status.is_stuck = !ok;
    live->status.failed_updates += is_news;
    monitor_leave(&live->monitor);
}

static void follow(void *context)
{
    struct live_model *live = context;
    while (!should_stop(live)) {
        update(live);
        monitor_enter(&live->monitor);
        if (!live->stops) {
            monitor_wait_for(&live->monitor, POLL_MS);
        }
        monitor_leave(&live->monitor);
    }
}

static bool is_fixed(const char *path)
{
    struct stat status;
    struct keys numbers = {0};
    bool is_fixed = (stat(path, &status) == 0 && !S_ISDIR(status.st_mode)) ||
                    access(path_in(path, MANIFEST_FILE).text, F_OK) == 0 ||
                    (checkpoint_numbers(path, CHECKPOINT_PREFIX, &numbers, &(struct error){0}) &&
                     numbers.count > 0);
    free(numbers.items);
    return is_fixed;
}

bool live_model_start(struct live_model *live, struct error *error)
{
    if (is_fixed(live->path)) {
        return load(live, live->path, error);
    }
    if (access(live->path, F_OK) == 0 && access(live->path, R_OK | X_OK) != 0) {
        return FAIL(error, STATUS_INVALID, "cannot read %s: %s", live->path, strerror(errno));
    }
    if (look(live).number == 0) {
        log_info("not ready: waiting for a job to --publish its first version in %s", live->path);
    }
    return thread_start(&live->thread, "follower", follow, live, error);
}

void live_model_destroy(struct live_model *live)
{
    if (!live) {
        return;
    }
    monitor_enter(&live->monitor);
    live->stops = true;
    monitor_notify_and_leave(&live->monitor);
    watch_abandon(true); /* a load is of no more use */
    thread_join(&live->thread);
    watch_abandon(false);
    drop_version(live->current, NULL);
    served_model_destroy(live->model);
    free(live);
}
